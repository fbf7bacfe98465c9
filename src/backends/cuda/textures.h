// Pitched memory, CUDA arrays and OpenGL textures.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// See `CommandQueue::copy_rows`.
void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count,
               cudaStream_t stream);

/// Gives a `cudaGraphicsResource_t`.
std::shared_ptr<void> register_gl_texture(unsigned name, unsigned target);

}  // namespace impasto::cuda
