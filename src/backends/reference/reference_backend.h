// The test oracle: plain loops with double-precision accumulators, against which every other back end and
// every fusion is tested.
#pragma once

#include "backends/backend.h"

namespace impasto {

std::shared_ptr<Backend> open_reference_backend();

/// Runs a primitive synchronously. `memory[id]` is the base address of the storage `id`.
void evaluate_reference(const Primitive& primitive, std::span<std::byte* const> memory);

}  // namespace impasto
