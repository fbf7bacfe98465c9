// Passes frames between OpenGL and a GPU device without the host. See docs/library.md.
#pragma once

#include "impasto/textures.h"

namespace impasto {

/// An OpenGL pixel buffer that a CUDA or Vulkan device can read and write too, on Linux. OpenGL and the
/// device use it in turns, so a renderer never waits for a network, and the network may run on any thread.
///
/// Every function, the destructor included, needs the buffer's OpenGL context to be current. They leave its
/// bindings as they were.
class GlPixelBuffer {
 public:
  /// `format` has one plane. Throws, with the reason, if OpenGL and the device cannot share memory, as when
  /// they are on different GPUs. The first buffer of a device also tests that pixels arrive whole.
  GlPixelBuffer(const Device& device, const PixelFormat& format, Size size);
  GlPixelBuffer(GlPixelBuffer&& other) noexcept;
  GlPixelBuffer& operator=(GlPixelBuffer&& other) noexcept;
  ~GlPixelBuffer();

  /// These two queue a copy from or to a `GL_TEXTURE_2D` of the buffer's size, and return at once. The rows
  /// keep their order. The device's work on the buffer must be done, and the view from `map` is no longer
  /// valid.
  void pack(unsigned texture);
  void unpack(unsigned texture);

  /// Returns whether those copies are done, so that `map` will not wait.
  bool is_ready() const;
  /// Waits for those copies, and returns a view of the pixels in `Memory::Device`, which any thread may give
  /// to the device.
  Texture map();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
