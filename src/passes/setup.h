// Hoists run-invariant steps. Constants that are too large to fold on the host, such as the masks of shifted
// windows, remain steps of a program, and those need to run only once.
#pragma once

#include "graph/program.h"

namespace impasto {

/// Returns, for each storage, whether its contents are the same in every run.
std::vector<bool> invariant_storages(const Program& program);

/// Moves the steps that write invariant storages to the front, and returns their number.
std::size_t hoist_setup_steps(Program& program);

}  // namespace impasto
