// Dense optical flow between two greyscale images, by the pyramidal Lucas-Kanade method.
#pragma once

#include <cmath>

#include "backends/builtins/image.h"

namespace impasto::builtins {

struct Downsample {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    to.pixels[index] = from.blurred(from.matching(to.point_of(index), to));
  }

  Image<float> from;
  Image<float> to;
};

/// A copy of `Side` x `Side` pixels whose top left is the integer position `corner`, clamped to the edge.
template <int Side>
struct PixelWindow {
  IMPASTO_PORTABLE PixelWindow(const Image<float>& image, Point corner) {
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

/// Computes the forward flow of each pixel of `own` at one pyramid level. `other` is the next frame if
/// `direction` is 1, and the previous frame if it is -1.
struct RefineFlow {
  static constexpr int kSide = 5;
  static constexpr float kRadius = 2;
  using Window = PixelWindow<kSide + 2>;  ///< A window of `own`, with a halo of one pixel for its gradients.

  /// Calls `visit(x, y, difference)` for each pixel of the window, where `difference` is `other`, displaced
  /// by `motion`, minus `own`.
  template <class Visit>
  IMPASTO_PORTABLE void compare(const Window& window, Point centre, Point motion, const Visit& visit) const {
    const Point corner = centre - Point{kRadius, kRadius} + motion * direction;
    const Point whole{std::floor(corner.x), std::floor(corner.y)};
    const Point fraction = corner - whole;
    const PixelWindow<kSide + 1> seen(other, whole);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const auto across = [&](int row) { return mix(seen.at[row][x], seen.at[row][x + 1], fraction.x); };
        visit(x + 1, y + 1, mix(across(y), across(y + 1), fraction.y) - window.at[y + 1][x + 1]);
      }
    }
  }

  /// Takes one Gauss-Newton step of at most a pixel, which is damped where the image has no texture.
  IMPASTO_PORTABLE Point improved(const Window& window, Point centre, Point motion) const {
    constexpr float kDamping = 1e-3F;
    float xx = kDamping;
    float xy = 0;
    float yy = kDamping;
    Point rhs;
    compare(window, centre, motion, [&](int x, int y, float difference) {
      const Point gradient =
          Point{window.at[y][x + 1] - window.at[y][x - 1], window.at[y + 1][x] - window.at[y - 1][x]} * 0.5F;
      xx += gradient.x * gradient.x;
      xy += gradient.x * gradient.y;
      yy += gradient.y * gradient.y;
      rhs = rhs + gradient * difference;
    });
    const Point step =
        Point{yy * rhs.x - xy * rhs.y, xx * rhs.y - xy * rhs.x} * (direction / (xx * yy - xy * xy));
    const float length = std::sqrt(step.squared_length());
    return length < kFarthest ? motion - step * (1 / std::max(1.0F, length)) : motion;
  }

  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr int kSteps = 2;
    // A neighbour whose motion differs by fewer pixels than this is not tried.
    constexpr float kNeighbourGap = 0.5F;
    const Point centre = own.point_of(index);
    const Window window(own, centre - Point{kRadius + 1, kRadius + 1});
    Point best;
    float best_cost = kFarthest;
    const auto consider = [&](Point motion) {
      float cost = 0;
      compare(window, centre, motion,
              [&](int /*x*/, int /*y*/, float difference) { cost += std::abs(difference); });
      if (!(cost < best_cost)) return false;
      best_cost = cost;
      best = motion;
      return true;
    };
    consider({});
    if (coarse.pixels != nullptr) {
      // Near a motion boundary, the right motion may be that of a neighbour at the coarser level.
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
    for (int step = 0; step < kSteps && best_cost > 0 && consider(improved(window, centre, best));) ++step;
    flow[index] = {best};
  }

  Image<float> own;
  Image<float> other;
  float direction;
  Image<Guide> coarse;  ///< The flow at half the resolution. It has no pixels at the coarsest level.
  Guide* flow;
};

/// Finds the motion of what each pixel shows halfway between two images. Each flow suggests two motions,
/// which are weighted by how well the images match along them. Where none matches, the motion goes to zero,
/// since a crossfade looks better than a wrong warp.
struct MergeFlows {
  IMPASTO_PORTABLE static float weight_for(float mismatch) {
    constexpr float kNoise = 0.01F;
    const float squared = (kNoise + mismatch) * (kNoise + mismatch);
    return 1 / (squared * squared);
  }

  /// Returns the mean absolute difference of the two images in a 3x3 window, along `motion`.
  IMPASTO_PORTABLE float mismatch(Point centre, Point motion) const {
    float sum = 0;
    for (int i = 0; i < 9; ++i) {
      const int row = i / 3;
      const Point point = centre + Point{static_cast<float>(i % 3 - 1), static_cast<float>(row - 1)};
      sum += std::abs(earlier.bilinear(point - motion * 0.5F) - later.bilinear(point + motion * 0.5F));
    }
    return sum / 9;
  }

  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kMaxMismatch = 0.16F;
    const Point centre = merged.point_of(index);
    const Point starts[] = {from_earlier.nearest(centre).motion, from_later.nearest(centre).motion};
    Point sum;
    float weights = weight_for(kMaxMismatch);
    for (const Point start : starts) {
      const Point motions[] = {from_earlier.nearest(centre - start * 0.5F).motion,
                               from_later.nearest(centre + start * 0.5F).motion};
      for (const Point motion : motions) {
        const float difference = mismatch(centre, motion);
        const float weight = difference < kFarthest ? weight_for(difference) : 0;
        sum = sum + motion * weight;
        weights += weight;
      }
    }
    merged.pixels[index] = sum * (1 / weights);
  }

  Image<float> earlier;
  Image<float> later;
  Image<Guide> from_earlier;  ///< The forward flow of the pixels of `earlier`.
  Image<Guide> from_later;    ///< The forward flow of the pixels of `later`.
  Image<Point> merged;
};

/// Fills a grid of warps from the result of `MergeFlows`.
struct FollowFlow {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    const Point target = rescaled(grid.pixel_of(index), scale);
    const Point motion = flow.blurred(target + flow.blurred(target) * (0.5F - position)) / scale;
    grid.warps.pixels[index] = {motion * -position, motion * (1 - position), position};
  }

  Image<Point> flow;
  WarpGrid grid;
  Point scale;  ///< The size of the flow over that of the interpolated frame.
  float position;
};

}  // namespace impasto::builtins
