#pragma once

#include "graph/program.h"

namespace impasto {

/// Moves each reduction to just after the last step that writes its input, which is then still in the cache.
void hoist_reductions(Program& program);

}  // namespace impasto
