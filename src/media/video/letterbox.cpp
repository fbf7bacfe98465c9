#include "media/video/letterbox.h"

#include <algorithm>
#include <cmath>

#include "frames/texture.h"

namespace impasto::video {
namespace {

/// Returns the thickness in pixels of each of two bars that leave the fraction `share` of `side` visible. It
/// is a multiple of the chroma subsampling factor `step`.
std::int64_t bar_thickness(std::int64_t side, double share, std::int64_t step) {
  const double exact = static_cast<double>(side) * (1 - std::min(share, 1.0)) / 2;
  return std::min<std::int64_t>(std::llround(exact / static_cast<double>(step)), (side - 1) / 2 / step) *
         step;
}

/// The corner must lie on a chroma sample.
Texture region(const Texture& canvas, Size corner, Size size) {
  Texture part = canvas;
  part.size = size;
  const std::vector<Shape> shapes = canvas.format.planes(canvas.size);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Size step = is_yuv(canvas.format) && (i == 1 || i == 2) ? canvas.format.chroma : Size{1, 1};
    Plane& plane = part.planes[i];
    plane.data = static_cast<std::byte*>(plane.data) + corner.height / step.height * plane.pitch +
                 corner.width / step.width * shapes[i][2] * size_of(canvas.format.type);
  }
  return part;
}

}  // namespace

double display_aspect(const Frame& frame) {
  const Size size = frame.texture.size;
  const double pixel = frame.sample_aspect_ratio.numerator > 0 ? frame.sample_aspect_ratio.value() : 1;
  return pixel * static_cast<double>(size.width) / static_cast<double>(size.height);
}

Texture letterbox(const Texture& canvas, double relative_aspect) {
  // Sizes such as 704 and 720, or 1080 and 1088, count as the same aspect ratio.
  constexpr double kTolerance = 0.03;
  if (std::abs(relative_aspect - 1) < kTolerance) return canvas;
  const Size chroma = is_yuv(canvas.format) ? canvas.format.chroma : Size{1, 1};
  const std::int64_t left = bar_thickness(canvas.size.width, relative_aspect, chroma.width);
  const std::int64_t top = bar_thickness(canvas.size.height, 1 / relative_aspect, chroma.height);
  return region(canvas, {left, top}, {canvas.size.width - 2 * left, canvas.size.height - 2 * top});
}

std::array<Texture, 2> halves(const Texture& canvas) {
  const bool is_turned = canvas.quarter_turns % 2 != 0;
  Size half = canvas.size;
  (is_turned ? half.height : half.width) /= 2;
  const Texture first = region(canvas, {}, half);
  const Texture second = region(canvas, is_turned ? Size{0, half.height} : Size{half.width, 0}, half);
  // A quarter turn clockwise brings the top rows to the right.
  const int turns = format_of(canvas).quarter_turns;
  const bool swaps = is_turned ? (turns == 1) != canvas.bottom_up : turns == 2;
  return {swaps ? second : first, swaps ? first : second};
}

}  // namespace impasto::video
