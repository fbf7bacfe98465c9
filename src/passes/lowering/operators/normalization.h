#pragma once

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// PyTorch exports a group norm as an instance norm between two reshapes, which would copy the image twice.
/// Gives the result of the second, whose shape is `shape`, if it ends such a norm.
std::optional<Value> exported_group_norm(const Call& reshaping, const Shape& shape);

}  // namespace impasto::lowering
