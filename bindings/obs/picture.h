// The frames and results that go round between OBS's renderer and the worker.
#pragma once

#include <obs.h>

#include <cstdint>

#include "c_handles.h"

namespace impasto::obs {

/// Holds OBS's graphics context, and with it OBS's rendering, for a scope. Scopes may nest.
struct GraphicsScope {
  GraphicsScope() { obs_enter_graphics(); }
  GraphicsScope(const GraphicsScope&) = delete;
  GraphicsScope& operator=(const GraphicsScope&) = delete;
  ~GraphicsScope() { obs_leave_graphics(); }
};

/// Tightly packed RGBA with straight alpha. It is in `buffer`, which OpenGL shares with `device`, or else in
/// `pixels`.
struct Picture {
  static void release(ImpastoGlBuffer* buffer) {
    const GraphicsScope scope;
    impasto_gl_buffer_release(buffer);
  }

  /// Gives the picture a new size. A buffer of another size is dropped.
  void resize(std::uint32_t new_width, std::uint32_t new_height) {
    if (new_width != width || new_height != height) buffer.reset();
    width = new_width;
    height = new_height;
  }

  /// Hands any buffer to the device, and returns false if OpenGL is still copying it. It needs the graphics
  /// context.
  bool try_map() {
    if (buffer) hosts::check(impasto_gl_buffer_map(buffer.get(), /*waits=*/0, &address));
    return !buffer || address != nullptr;
  }

  ImpastoFrame frame() {
    return {.width = static_cast<int>(width),
            .height = static_cast<int>(height),
            .layout = IMPASTO_RGBA,
            .type = IMPASTO_UINT8,
            .planes = {buffer ? address : pixels.data()},
            .memory = buffer ? IMPASTO_DEVICE : IMPASTO_HOST};
  }

  std::size_t row_bytes() const { return std::size_t{4} * width; }

  std::uint32_t width = 0;
  std::uint32_t height = 0;
  double seconds = 0;
  std::vector<std::uint8_t> pixels;
  hosts::Owned<ImpastoGlBuffer> buffer{nullptr, release};
  void* address = nullptr;
  std::shared_ptr<ImpastoDevice> device;
};

}  // namespace impasto::obs
