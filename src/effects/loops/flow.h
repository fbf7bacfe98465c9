// Motion from two grey pictures, by Lucas and Kanade's method on a pyramid.
#pragma once

#include <cmath>

#include "effects/loops/image.h"

namespace impasto::effects {

struct Halve {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kSpread = 0.75F;  // With bilinear sampling, the filter 1 3 3 1.
    const Point centre = from.matching(to.point_of(index), to);
    const auto at = [&](float x, float y) { return from.bilinear(centre + Point{x, y} * kSpread); };
    to.pixels[index] = (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1)) / 4;
  }

  Image<float> from;
  Image<float> to;
};

/// For each pixel of `own`, the way forwards in time. `other` is the picture after it if `direction` is 1,
/// and the one before it if that is -1.
struct RefineFlow {
  static constexpr int kRadius = 2;

  template <class Visit>
  IMPASTO_PORTABLE void for_window(Point centre, Point motion, const Visit& visit) const {
    for (int y = -kRadius; y <= kRadius; ++y) {
      for (int x = -kRadius; x <= kRadius; ++x) {
        const Point point = centre + Point{static_cast<float>(x), static_cast<float>(y)};
        visit(point, other.bilinear(point + motion * direction) - own.nearest(point));
      }
    }
  }

  IMPASTO_PORTABLE float mismatch(Point centre, Point motion) const {
    float sum = 0;
    for_window(centre, motion, [&](Point /*point*/, float difference) { sum += std::abs(difference); });
    return sum;
  }

  /// One Gauss-Newton step, which is damped where the picture has no detail.
  IMPASTO_PORTABLE Point improved(Point centre, Point motion) const {
    constexpr float kDamping = 1e-3F;
    float xx = kDamping;
    float xy = 0;
    float yy = kDamping;
    Point pull;
    for_window(centre, motion, [&](Point point, float difference) {
      const auto slope_along = [&](Point step) {
        return (own.nearest(point + step) - own.nearest(point - step)) / 2;
      };
      const Point slope{slope_along({1, 0}), slope_along({0, 1})};
      xx += slope.x * slope.x;
      xy += slope.x * slope.y;
      yy += slope.y * slope.y;
      pull = pull + slope * difference;
    });
    const Point step =
        Point{yy * pull.x - xy * pull.y, xx * pull.y - xy * pull.x} * (direction / (xx * yy - xy * xy));
    return motion - step * (1 / std::max(1.0F, std::sqrt(step.squared_length())));
  }

  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr int kSteps = 2;
    const Point centre = own.point_of(index);
    Point best;
    float least = mismatch(centre, best);
    const auto consider = [&](Point motion) {
      if (const float own_mismatch = mismatch(centre, motion); own_mismatch < least) {
        least = own_mismatch;
        best = motion;
      }
    };
    if (coarse.pixels != nullptr) {
      // Beside an outline, the right motion is that of a neighbour.
      const Point offsets[] = {{0, 0}, {-3, 0}, {3, 0}, {0, -3}, {0, 3}};
      for (const Point offset : offsets)
        consider(coarse.nearest(coarse.matching(centre, own) + offset).motion * 2);
    }
    for (int step = 0; step < kSteps; ++step) consider(improved(centre, best));
    flow[index] = {best};
  }

  Image<float> own;
  Image<float> other;
  float direction;
  Image<Guide> coarse;  ///< The flow at half the size, if there is one.
  Guide* flow;
};

}  // namespace impasto::effects
