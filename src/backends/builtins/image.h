// Image types and sampling for the built-in kernels. Pixel centres have integer coordinates.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/portable.h"

namespace impasto::builtins {

/// A large finite value that replaces NaN and infinity, which is often the depth of the sky.
constexpr float kFarthest = 1e30F;

struct Point {
  float x = 0;
  float y = 0;

  IMPASTO_PORTABLE Point operator+(Point other) const { return {x + other.x, y + other.y}; }
  IMPASTO_PORTABLE Point operator-(Point other) const { return {x - other.x, y - other.y}; }
  IMPASTO_PORTABLE Point operator*(float factor) const { return {x * factor, y * factor}; }
  IMPASTO_PORTABLE Point operator*(Point factors) const { return {x * factors.x, y * factors.y}; }
  IMPASTO_PORTABLE Point operator/(Point divisors) const { return {x / divisors.x, y / divisors.y}; }
  IMPASTO_PORTABLE float squared_length() const { return x * x + y * y; }
};

/// Maps a point to the coordinates of the same image at `scale` times its size.
IMPASTO_PORTABLE Point rescaled(Point point, Point scale) {
  return (point + Point{0.5F, 0.5F}) * scale - Point{0.5F, 0.5F};
}

/// The motion vector and depth of the surface that a pixel shows.
struct Guide {
  Point motion;
  float depth = 1;
};

/// Says where a pixel of an interpolated frame takes its colour from. Displacements are in that frame's
/// pixels.
struct Warp {
  Point earlier;    ///< The displacement to the pixel's place in the earlier key frame.
  Point later;      ///< The displacement to its place in the later one.
  float share = 0;  ///< The weight of the later key frame.

  IMPASTO_PORTABLE Warp operator+(const Warp& other) const {
    return {earlier + other.earlier, later + other.later, share + other.share};
  }
  IMPASTO_PORTABLE Warp operator*(float factor) const {
    return {earlier * factor, later * factor, share * factor};
  }
};

template <class T>
IMPASTO_PORTABLE T mix(T a, T b, float t) {
  return a * (1 - t) + b * t;
}

/// A dense, row-major image on the device. Sampling clamps to the edge.
template <class Pixel>
struct Image {
  Pixel* pixels = nullptr;
  int width = 0;
  int height = 0;

  IMPASTO_PORTABLE std::int64_t count() const { return std::int64_t{width} * height; }
  IMPASTO_PORTABLE Point point_of(std::int64_t index) const {
    const std::int64_t row = index / width;
    return {static_cast<float>(index - row * width), static_cast<float>(row)};
  }
  /// Maps `point` from the coordinates of `other`, which may have another size, to those of this image.
  template <class Other>
  IMPASTO_PORTABLE Point matching(Point point, const Image<Other>& other) const {
    return rescaled(point, {static_cast<float>(width) / static_cast<float>(other.width),
                            static_cast<float>(height) / static_cast<float>(other.height)});
  }
  IMPASTO_PORTABLE Point clamped(Point point) const {
    return {std::min(std::max(0.0F, point.x), static_cast<float>(width - 1)),
            std::min(std::max(0.0F, point.y), static_cast<float>(height - 1))};
  }

  IMPASTO_PORTABLE const Pixel& nearest(Point point) const {
    const Point inside = clamped(point) + Point{0.5F, 0.5F};
    return pixels[static_cast<std::int64_t>(inside.y) * width + static_cast<int>(inside.x)];
  }

  IMPASTO_PORTABLE Pixel bilinear(Point point) const {
    const Point inside = clamped(point);
    const int x = static_cast<int>(inside.x);
    const int y = static_cast<int>(inside.y);
    const Pixel* above = pixels + std::int64_t{y} * width + x;
    const Pixel* below = y + 1 < height ? above + width : above;
    const int right = x + 1 < width ? 1 : 0;
    const float across = inside.x - static_cast<float>(x);
    return mix(mix(above[0], above[right], across), mix(below[0], below[right], across),
               inside.y - static_cast<float>(y));
  }

  /// Samples through a low-pass filter, which is [1 3 3 1] / 8 at a point between pixels.
  IMPASTO_PORTABLE Pixel blurred(Point point) const {
    constexpr float kSpread = 0.75F;
    const auto at = [&](float x, float y) { return bilinear(point + Point{x, y} * kSpread); };
    return (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1)) * 0.25F;
  }
};

/// The warps of every `cell`th pixel of every `cell`th row of a frame. The grid reaches past the frame's
/// right and bottom edges, so that each pixel lies in a cell with four corners.
struct WarpGrid {
  Image<Warp> warps;
  int cell = 1;

  IMPASTO_PORTABLE Point pixel_of(std::int64_t index) const {
    return warps.point_of(index) * static_cast<float>(cell);
  }
};

}  // namespace impasto::builtins
