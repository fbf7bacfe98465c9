#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

/// A picture that lies on the floor, with its top at -z. Places run from 0 to 1.
template <class Pixel>
struct Map {
  const Pixel* pixels;
  Int2 size;

  /// The picture repeats.
  IMPASTO_PORTABLE Pixel nearest(const Vec2& place) const {
    return at(Int2((place - glm::floor(place)) * Vec2(size)));
  }
  /// Its edges go on.
  IMPASTO_PORTABLE Pixel smooth(const Vec2& place) const {
    const Vec2 point = glm::clamp(place * Vec2(size) - 0.5F, Vec2(0), Vec2(size - 1));
    const Int2 first(point);
    const Vec2 share = point - Vec2(first);
    const auto row = [&](int down) {
      return glm::mix(at(first + Int2(0, down)), at(first + Int2(1, down)), share.x);
    };
    return glm::mix(row(0), row(1), share.y);
  }
  IMPASTO_PORTABLE Pixel at(const Int2& pixel) const {
    return pixels[Index{glm::min(pixel.y, size.y - 1)} * size.x + glm::min(pixel.x, size.x - 1)];
  }
};

}  // namespace impasto::scenes
