#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

/// Replaces a colour by the one that a gradient of three colours has at its lightness.
struct GradientMap {
  IMPASTO_PORTABLE Vec3 operator()(const Vec3& colour) const {
    if (!is_on) return colour;
    const float luminance = glm::dot(colour, Vec3(0.2126F, 0.7152F, 0.0722F));
    const float place = 2 * std::sqrt(saturate(luminance));
    // A colour above 1 glows, and keeps doing so.
    return glm::max(luminance, 1.0F) *
           (place < 1 ? glm::mix(dark, middle, place) : glm::mix(middle, bright, place - 1));
  }

  Vec3 dark{0};
  Vec3 middle{0};
  Vec3 bright{0};
  bool is_on = false;
};

}  // namespace impasto::scenes
