#pragma once

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// PyTorch exports a group norm as an instance norm between two reshapes, which would copy the image twice.
/// If `reshaping`, whose result has `shape`, is the second of those, this lowers the norm directly and
/// returns its result.
std::optional<Value> exported_group_norm(const Call& reshaping, const Shape& shape);
/// Lowers such a norm with its gamma and beta, if `sum` adds that beta.
std::optional<Value> exported_affine_group_norm(const Call& sum);

}  // namespace impasto::lowering
