// Reverse-mode automatic differentiation of a lowered program. The backward pass is appended as more steps of
// the same program, so the passes fuse it and every back end runs it.
#pragma once

#include <span>

#include "graph/program_builder.h"

namespace impasto::train {

/// Returns the gradient of `seed * loss` for each parameter. `loss` and `seed` are scalars, and each
/// parameter covers a whole storage.
std::vector<Value> gradients_of(const Value& loss, const Value& seed, std::span<const Value> parameters);

}  // namespace impasto::train
