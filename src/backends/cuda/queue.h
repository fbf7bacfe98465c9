#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// A queue on the given `cudaStream_t`, or on one of its own. Its recordings are CUDA graphs.
std::unique_ptr<CommandQueue> make_queue(const Gpu& gpu, std::optional<void*> native_stream);

}  // namespace impasto::cuda
