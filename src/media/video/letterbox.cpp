#include "media/video/letterbox.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "frames/texture.h"

namespace impasto::video {
namespace {

/// Returns the code value of opaque black for component `sample` of the `samples` in a plane's pixel.
int black_code(const PixelFormat& format, std::size_t plane, std::int64_t sample, std::int64_t samples) {
  const bool is_alpha = is_yuv(format) ? plane == 3 : sample == samples - 1 && samples > colours_of(format);
  if (is_float(format.type)) return is_alpha ? 1 : 0;
  // `YuvPairs` (NV12, P010) stores its code values in the high bits.
  const int bits =
      format.layout == Layout::YuvPairs ? 8 * static_cast<int>(size_of(format.type)) : bits_of(format);
  if (is_alpha) return (1 << bits) - 1;
  if (is_yuv(format) && plane > 0) return 128 << (bits - 8);
  return format.limited ? 16 << (bits - 8) : 0;
}

template <class Code>
void paint_black(const Texture& canvas) {
  const std::vector<Shape> shapes = canvas.format.planes(canvas.size);
  for (std::size_t plane = 0; plane < shapes.size(); ++plane) {
    const std::int64_t samples = shapes[plane][2];
    std::vector<Code> row(shapes[plane][1] * samples);
    for (std::int64_t i = 0; i < std::ssize(row); ++i)
      row[i] = convert<Code>(black_code(canvas.format, plane, i % samples, samples));
    auto* start = static_cast<std::byte*>(canvas.planes[plane].data);
    for (std::int64_t y = 0; y < shapes[plane][0]; ++y)
      std::ranges::copy(row, reinterpret_cast<Code*>(start + y * canvas.planes[plane].pitch));
  }
}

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
  with_element_type(canvas.format.type, [&]<class Code>(Code) { paint_black<Code>(canvas); });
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
