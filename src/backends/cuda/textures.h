// Copies between pitched memory, CUDA arrays and OpenGL textures, and shares buffers with OpenGL.
#pragma once

#include "backends/cuda/gpu.h"
#include "backends/opengl.h"

namespace impasto::cuda {

/// Implements `CommandQueue::copy_rows`.
void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count,
               cudaStream_t stream);

/// Registers an OpenGL texture with CUDA, and returns its `cudaGraphicsResource_t`.
std::shared_ptr<void> register_gl_texture(unsigned name, unsigned target);

/// Implements `GlInterop::share_storage`: OpenGL allocates the memory, and CUDA maps it.
std::unique_ptr<SharedStorage> register_gl_storage(unsigned buffer, std::size_t bytes);

}  // namespace impasto::cuda
