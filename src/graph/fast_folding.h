#pragma once

#include <span>

#include "graph/primitives.h"

namespace impasto {

/// The fast path of constant folding. Evaluates a step on the host one row at a time, which is fast enough to
/// dequantise all weights of a model. `memory[id]` is the address of the storage `id`. Returns false and does
/// nothing unless the step is a copy, a concatenation, a gather of floats, or one instruction or conversion
/// in float32 or int64.
bool try_fast_fold(const Primitive& primitive, std::span<std::byte* const> memory);

}  // namespace impasto
