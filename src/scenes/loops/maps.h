#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

/// A texture that is mapped onto the floor, with its top at -z. Texture coordinates run from 0 to 1.
template <class Pixel>
struct FloorMap {
  const Pixel* pixels;
  Int2 size;

  /// Samples the nearest pixel, with repeat addressing.
  IMPASTO_PORTABLE Pixel nearest(const Vec2& uv) const {
    return at(Int2((uv - glm::floor(uv)) * Vec2(size)));
  }
  /// Samples bilinearly, with clamp-to-edge addressing.
  IMPASTO_PORTABLE Pixel bilinear(const Vec2& uv) const {
    const Vec2 point = glm::clamp(uv * Vec2(size) - 0.5F, Vec2(0), Vec2(size - 1));
    const Int2 first(point);
    const Vec2 fraction = point - Vec2(first);
    const auto row = [&](int down) {
      return glm::mix(at(first + Int2(0, down)), at(first + Int2(1, down)), fraction.x);
    };
    return glm::mix(row(0), row(1), fraction.y);
  }
  IMPASTO_PORTABLE Pixel at(const Int2& pixel) const {
    return pixels[Index{glm::min(pixel.y, size.y - 1)} * size.x + glm::min(pixel.x, size.x - 1)];
  }
};

}  // namespace impasto::scenes
