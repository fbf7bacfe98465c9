#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Makes a queue on the given `cudaStream_t`, or on a stream of its own. Its command buffers are CUDA graphs.
std::unique_ptr<CommandQueue> make_queue(const Gpu& gpu, std::optional<void*> native_stream);

}  // namespace impasto::cuda
