// Frame compositing for APNG and animated WebP, which store each frame as a rectangle that is drawn over the
// previous canvas.
#pragma once

#include <cstdint>
#include <vector>

#include "impasto/media.h"

namespace impasto {

/// One stored frame of an animation: a rectangle of pixels with its offset, blend mode and disposal method.
struct Subframe {
  /// What happens to the rectangle before the next frame is drawn, as in APNG's `dispose_op`: it stays, is
  /// cleared to transparent, or reverts to its previous content.
  enum class Disposal : std::uint8_t { None, Background, Previous };

  Tensor pixels;
  std::int64_t left = 0;
  std::int64_t top = 0;
  /// Whether the pixels are alpha-blended over the canvas instead of replacing it.
  bool blends = false;
  Disposal disposal = Disposal::None;
  Animation::Delay delay;
};

/// Composites subframes into full frames. The canvas starts transparent.
class Canvas {
 public:
  /// Throws if the animation exceeds the limit on frames or on total pixels.
  Canvas(std::int64_t height, std::int64_t width, std::int64_t frame_count);

  /// Draws the next frame. All subframes must have the same sample type and colour channels, but each may or
  /// may not have alpha.
  void draw(const Subframe& subframe);
  /// Moves the frames into `picture`. They keep their alpha channel if `keeps_alpha` is set or any pixel is
  /// not opaque.
  void finish(Picture& picture, bool keeps_alpha) &&;

 private:
  std::int64_t height_;
  std::int64_t width_;
  Tensor background_;  ///< The canvas after disposal, on which the next subframe is drawn.
  std::vector<Tensor> frames_;
  std::vector<Animation::Delay> delays_;
};

}  // namespace impasto
