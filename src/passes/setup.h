// Constants that are too large to fold on the host, such as the masks of shifted windows, are steps of a
// program. They need to run only once.
#pragma once

#include "graph/program.h"

namespace impasto {

/// For each storage, whether it is the same in every run.
std::vector<bool> fixed_storages(const Program& program);

/// Moves the steps that write those storages to the front, and gives their number.
std::size_t hoist_setup_steps(Program& program);

}  // namespace impasto
