// Value numbering: keys that identify equal values, so that each is computed and stored once.
#pragma once

#include <optional>
#include <string>

#include "graph/primitives.h"

namespace impasto {

/// Returns a key that is equal only for steps that write equal elements. Primitives that hold weights or
/// tables have no key.
std::optional<std::string> value_key(const Primitive& primitive);

/// Returns a key that is equal for tensors with equal elements. It only samples a long tensor, so different
/// tensors may share a key.
std::string value_key(const Tensor& tensor);

}  // namespace impasto
