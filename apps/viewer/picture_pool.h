#pragma once

#include <list>
#include <mutex>

#include "impasto/opengl.h"

namespace impasto::viewer {

/// A picture in host memory, or in a buffer that OpenGL reads without the host. Copies share the pixels.
struct Picture {
  static Picture of(const Tensor& pixels) { return {Texture::of(pixels), pixels}; }

  Texture view;
  Tensor pixels;  ///< This is empty if there is a buffer.
  std::shared_ptr<GlPixelBuffer> buffer;
};

/// Gives the inference thread memory for its results. Only the UI thread may call OpenGL, so it keeps a
/// buffer of the latest size at hand. A result for which none is ready goes through host memory, and no
/// thread waits for the other.
///
/// The UI thread creates and destroys the pool, which must outlive its pictures.
class PicturePool {
 public:
  /// A larger picture is subsampled on the host.
  static constexpr std::int64_t kMaxTextureSide = 8192;

  explicit PicturePool(Device device);

  /// Returns why no buffer can be shared, or nothing if they can.
  const std::string& obstacle() const { return obstacle_; }
  /// Returns memory for a picture of this size and format. Where buffers are shared, RGB becomes opaque RGBA,
  /// since drivers convert RGB on the host.
  Picture take(Texture like);
  /// The UI thread calls this in each of its frames.
  void refill();

 private:
  enum class State : std::uint8_t { Free, Taken, Returned };

  struct Slot {
    bool suits(const Texture& like) const { return view.format == like.format && view.size == like.size; }

    GlPixelBuffer buffer;
    Texture view;
    State state = State::Free;
  };

  Device device_;
  std::string obstacle_;
  std::mutex mutex_;
  std::list<Slot> slots_;
  std::optional<Texture> wanted_;
};

}  // namespace impasto::viewer
