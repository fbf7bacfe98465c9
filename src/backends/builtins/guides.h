// Finds warps from a renderer's motion vectors and depth. A pixel of the interpolated frame searches both key
// frames for the surface that passes through it, and uses depth to resolve occlusions.
#pragma once

#include <cmath>

#include "backends/builtins/image.h"

namespace impasto::builtins {

struct PackGuides {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    const Point moved{motion[index].x * scale.x, motion[index].y * scale.y};
    const float distance = depth != nullptr ? depth[index] : 1;
    guides[index] = {moved.squared_length() < kFarthest ? moved : Point{},
                     distance < kFarthest ? distance : kFarthest};
  }

  const Point* motion;
  Point scale;
  const float* depth;  ///< The depth of each pixel, or null to use a depth of 1.
  Guide* guides;
};

/// Dilates the guides along one direction: each pixel takes the guide with the smallest depth within
/// `radius`.
struct DilateGuides {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    const Point centre = from.point_of(index);
    Guide nearest = from.pixels[index];
    for (int step = -radius; step <= radius; ++step) {
      const Guide& other = from.nearest(centre + direction * static_cast<float>(step));
      if (other.depth < nearest.depth) nearest = other;
    }
    to[index] = nearest;
  }

  Image<Guide> from;
  Point direction;
  int radius;
  Guide* to;
};

/// One of the two key frames around the interpolated frame. Positions are in the pixels of its guides.
struct KeyFrame {
  static constexpr float kMaxError = 1;

  struct Match {
    Point place;
    float squared_error = 0;
    float depth = 0;

    IMPASTO_PORTABLE bool is_valid() const { return squared_error <= kMaxError * kMaxError; }
    /// Compares two matches. If both surfaces pass through the pixel, the nearer one is visible and wins.
    IMPASTO_PORTABLE bool is_better_than(const Match& other) const {
      if (is_valid() && other.is_valid() && depth != other.depth) return depth < other.depth;
      return squared_error < other.squared_error;
    }
  };

  /// Solves `place + travel * motion(place) = target` by fixed-point iteration.
  IMPASTO_PORTABLE Match follow(Point target, Point motion) const {
    constexpr int kIterations = 3;
    Match match;
    for (int i = 0; i < kIterations; ++i) {
      const Point place = target - motion * travel;
      const Guide& found = guides.nearest(place);
      match = {place, ((found.motion - motion) * travel).squared_length(), found.depth};
      if (match.squared_error == 0) break;
      motion = found.motion;
    }
    // The image ends half a pixel past its outermost pixel centres, so positions beyond that are invalid.
    match.squared_error += ((guides.clamped(match.place) - match.place) * (2 * kMaxError)).squared_length();
    return match;
  }

  /// Returns the best match from several initial motions. `guess` is the other key frame's motion at the
  /// target, in this one's convention.
  IMPASTO_PORTABLE Match find(Point target, Point guess) const {
    constexpr float kSearchRadius = 5;
    // Initial positions closer than this, in pixels, would converge to the same match.
    constexpr float kSameStart = 0.25F;
    const Point own = guides.nearest(target).motion;
    Match best = follow(target, own);
    const Point starts[] = {target + Point{-kSearchRadius, -kSearchRadius},
                            target + Point{kSearchRadius, -kSearchRadius},
                            target + Point{-kSearchRadius, kSearchRadius},
                            target + Point{kSearchRadius, kSearchRadius}, target - guess * travel};
    for (const Point start : starts) {
      const Point motion = guides.nearest(start).motion;
      if (((motion - own) * travel).squared_length() < kSameStart * kSameStart) continue;
      if (const Match match = follow(target, motion); match.is_better_than(best)) best = match;
    }
    return best;
  }

  Image<Guide> guides;
  /// The multiple of their motion vectors by which surfaces move from here to the interpolated frame.
  float travel = 0;
};

struct GuideSearch {
  /// Returns the warp of a pixel of the interpolated frame.
  IMPASTO_PORTABLE Warp at(Point pixel) const {
    // The depth gap that counts as an occlusion, as a fraction of the mean depth.
    constexpr float kOcclusionGap = 0.2F;
    const Point target = rescaled(pixel, scale);
    const KeyFrame::Match in_earlier = earlier.find(target, later.guides.nearest(target).motion);
    const KeyFrame::Match in_later = later.find(target, earlier.guides.nearest(target).motion);
    const float gap = kOcclusionGap * std::abs(in_earlier.depth + in_later.depth) / 2;
    const bool uses_earlier =
        in_earlier.is_valid() && !(in_later.is_valid() && in_earlier.depth - in_later.depth > gap);
    const bool uses_later =
        in_later.is_valid() && !(in_earlier.is_valid() && in_later.depth - in_earlier.depth > gap);
    return {uses_earlier ? (in_earlier.place - target) / scale : Point{},
            uses_later ? (in_later.place - target) / scale : Point{},
            uses_earlier == uses_later ? position
            : uses_later               ? 1.0F
                                       : 0.0F};
  }

  KeyFrame earlier;
  KeyFrame later;
  Point scale;  ///< The size of the guides over that of the interpolated frame.
  float position = 0;
};

/// Fills a grid of warps by searching the guides.
struct SearchGuides {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    grid.warps.pixels[index] = search.at(grid.pixel_of(index));
  }

  GuideSearch search;
  WarpGrid grid;
};

}  // namespace impasto::builtins
