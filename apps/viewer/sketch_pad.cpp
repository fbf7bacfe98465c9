#include "sketch_pad.h"

#include <algorithm>
#include <cmath>

namespace impasto::viewer {
namespace {

constexpr std::uint8_t kPaper = 255;

}  // namespace

SketchPad::SketchPad(Size size) : size_(size), canvas_(DataType::UInt8, {size.height, size.width, 3}) {
  clear();
}

void SketchPad::clear() { std::ranges::fill(canvas_.values<std::uint8_t>(), kPaper); }

void SketchPad::erase(Point from, Point to) {
  constexpr float kEraserSide = 0.05F;  // The eraser's side, as a fraction of the canvas width.
  stroke(from, to, kEraserSide * static_cast<float>(size_.width), kPaper);
}

void SketchPad::stroke(Point from, Point to, float side, std::uint8_t level) {
  // Returns the first pixel whose centre lies past an edge of the brush.
  const auto pixel_at = [](float edge, std::int64_t extent) {
    return std::clamp(static_cast<std::int64_t>(std::floor(edge + 0.5F)), std::int64_t{0}, extent);
  };
  const int steps =
      std::max(1, static_cast<int>(std::ceil(std::max(std::abs(to.x - from.x), std::abs(to.y - from.y)))));
  for (int step = 0; step <= steps; ++step) {
    const float fraction = static_cast<float>(step) / static_cast<float>(steps);
    const float left = std::lerp(from.x, to.x, fraction) - side / 2;
    const float top = std::lerp(from.y, to.y, fraction) - side / 2;
    for (std::int64_t y = pixel_at(top, size_.height); y < pixel_at(top + side, size_.height); ++y) {
      const auto row = canvas_.values<std::uint8_t>().begin() + 3 * y * size_.width;
      std::fill(row + 3 * pixel_at(left, size_.width), row + 3 * pixel_at(left + side, size_.width), level);
    }
  }
}

}  // namespace impasto::viewer
