// Motion from two grey pictures, by Lucas and Kanade's method on a pyramid.
#pragma once

#include <cmath>

#include "backends/builtins/image.h"

namespace impasto::builtins {

struct Downsample {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kSpread = 0.75F;  // With bilinear sampling, the filter 1 3 3 1.
    const Point centre = from.matching(to.point_of(index), to);
    const auto at = [&](float x, float y) { return from.bilinear(centre + Point{x, y} * kSpread); };
    to.pixels[index] = (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1)) / 4;
  }

  Image<float> from;
  Image<float> to;
};

/// A square of pixels from a whole `corner` on.
template <int Side>
struct Patch {
  IMPASTO_PORTABLE Patch(const Image<float>& image, Point corner) {
    int columns[Side];
    for (int x = 0; x < Side; ++x)
      columns[x] = std::clamp(static_cast<int>(corner.x) + x, 0, image.width - 1);
    for (int y = 0; y < Side; ++y) {
      const float* row =
          image.pixels +
          std::int64_t{std::clamp(static_cast<int>(corner.y) + y, 0, image.height - 1)} * image.width;
      for (int x = 0; x < Side; ++x) at[y][x] = row[columns[x]];
    }
  }

  float at[Side][Side];
};

/// For each pixel of `own`, the way forwards in time. `other` is the picture after it if `direction` is 1,
/// and the one before it if that is -1.
struct RefineFlow {
  static constexpr int kSide = 5;
  static constexpr float kRadius = 2;
  using Window = Patch<kSide + 2>;  ///< Of `own`, with a rim for its slopes.

  /// Calls `visit(x, y, difference)` for each place in the window.
  template <class Visit>
  IMPASTO_PORTABLE void compare(const Window& window, Point centre, Point motion, const Visit& visit) const {
    const Point corner = centre - Point{kRadius, kRadius} + motion * direction;
    const Point whole{std::floor(corner.x), std::floor(corner.y)};
    const Point share = corner - whole;
    const Patch<kSide + 1> seen(other, whole);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const auto across = [&](int row) { return mix(seen.at[row][x], seen.at[row][x + 1], share.x); };
        visit(x + 1, y + 1, mix(across(y), across(y + 1), share.y) - window.at[y + 1][x + 1]);
      }
    }
  }

  /// One Gauss-Newton step of at most a pixel, which is damped where the picture has no detail.
  IMPASTO_PORTABLE Point improved(const Window& window, Point centre, Point motion) const {
    constexpr float kDamping = 1e-3F;
    float xx = kDamping;
    float xy = 0;
    float yy = kDamping;
    Point pull;
    compare(window, centre, motion, [&](int x, int y, float difference) {
      const Point slope =
          Point{window.at[y][x + 1] - window.at[y][x - 1], window.at[y + 1][x] - window.at[y - 1][x]} * 0.5F;
      xx += slope.x * slope.x;
      xy += slope.x * slope.y;
      yy += slope.y * slope.y;
      pull = pull + slope * difference;
    });
    const Point step =
        Point{yy * pull.x - xy * pull.y, xx * pull.y - xy * pull.x} * (direction / (xx * yy - xy * xy));
    const float length = std::sqrt(step.squared_length());
    return length < kFarthest ? motion - step * (1 / std::max(1.0F, length)) : motion;
  }

  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr int kSteps = 2;
    constexpr float kNeighbourGap = 0.5F;  // A neighbour that moves more alike than this adds nothing.
    const Point centre = own.point_of(index);
    const Window window(own, centre - Point{kRadius + 1, kRadius + 1});
    Point best;
    float least = kFarthest;
    const auto consider = [&](Point motion) {
      float mismatch = 0;
      compare(window, centre, motion,
              [&](int /*x*/, int /*y*/, float difference) { mismatch += std::abs(difference); });
      if (!(mismatch < least)) return false;
      least = mismatch;
      best = motion;
      return true;
    };
    consider({});
    if (coarse.pixels != nullptr) {
      // Beside an outline, the right motion is that of a neighbour.
      const auto coarse_at = [&](Point offset) {
        return coarse.nearest(coarse.matching(centre, own) + offset).motion * 2;
      };
      const Point inherited = coarse_at({});
      consider(inherited);
      const Point offsets[] = {{-3, 0}, {3, 0}, {0, -3}, {0, 3}};
      for (const Point offset : offsets) {
        if ((coarse_at(offset) - inherited).squared_length() > kNeighbourGap * kNeighbourGap)
          consider(coarse_at(offset));
      }
    }
    for (int step = 0; step < kSteps && least > 0 && consider(improved(window, centre, best));) ++step;
    flow[index] = {best};
  }

  Image<float> own;
  Image<float> other;
  float direction;
  Image<Guide> coarse;  ///< The flow at half the size, if there is one.
  Guide* flow;
};

}  // namespace impasto::builtins
