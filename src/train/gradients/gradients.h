// Reverse-mode differentiation of a program as it is lowered. Gradients are more steps of the same program,
// so the passes fuse them and every back end runs them.
#pragma once

#include <span>

#include "graph/program_builder.h"

namespace impasto::train {

/// The gradients of `seed * loss`, both single numbers. Each of the `parameters` is all of a storage.
std::vector<Value> gradients_of(const Value& loss, const Value& seed, std::span<const Value> parameters);

}  // namespace impasto::train
