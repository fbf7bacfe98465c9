// A frame between two results: each pixel looks for the surface that passes through it in both.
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
  const float* depth;  ///< May be null.
  Guide* guides;
};

/// Each pixel takes the guide of the nearest surface along a line through it.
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

/// One of the two results. Places are in the pixels of its guides.
struct Key {
  static constexpr float kLargestMiss = 1;

  struct Match {
    Point place;
    float squared_miss = 0;
    float depth = 0;

    IMPASTO_PORTABLE bool holds() const { return squared_miss <= kLargestMiss * kLargestMiss; }
    /// Of two surfaces that both pass through a pixel, the nearer one is seen.
    IMPASTO_PORTABLE bool beats(const Match& other) const {
      if (holds() && other.holds() && depth != other.depth) return depth < other.depth;
      return squared_miss < other.squared_miss;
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
      if (match.squared_miss == 0) break;
      motion = found.motion;
    }
    // The picture ends half a pixel past its last centres.
    match.squared_miss += ((guides.clamped(match.place) - match.place) * (2 * kLargestMiss)).squared_length();
    return match;
  }

  /// `guess` is the other result's motion at the target, as this one counts it.
  IMPASTO_PORTABLE Match find(Point target, Point guess) const {
    constexpr float kReach = 5;
    constexpr float kSameStart = 0.25F;  // In pixels: such starts would end in the same place.
    const Point own = guides.nearest(target).motion;
    Match best = follow(target, own);
    const Point starts[] = {target + Point{-kReach, -kReach}, target + Point{kReach, -kReach},
                            target + Point{-kReach, kReach}, target + Point{kReach, kReach},
                            target - guess * travel};
    for (const Point start : starts) {
      const Point motion = guides.nearest(start).motion;
      if (((motion - own) * travel).squared_length() < kSameStart * kSameStart) continue;
      if (const Match match = follow(target, motion); match.beats(best)) best = match;
    }
    return best;
  }

  IMPASTO_PORTABLE Rgba colour_at(Point place) const {
    return picture.bilinear(picture.matching(place, guides));
  }

  Image<Rgba> picture;
  Image<Guide> guides;
  float travel;  ///< Its surfaces have moved by this many times their motion.
};

struct InterpolateFrame {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kDeeper = 0.2F;  // Of the mean depth.
    const Point target = earlier.guides.matching(frame.point_of(index), frame);
    const Key::Match old = earlier.find(target, later.guides.nearest(target).motion);
    const Key::Match young = later.find(target, earlier.guides.nearest(target).motion);
    const float gap = kDeeper * std::abs(old.depth + young.depth) / 2;
    const bool keeps_old = old.holds() && !(young.holds() && old.depth - young.depth > gap);
    const bool keeps_young = young.holds() && !(old.holds() && young.depth - old.depth > gap);
    frame.pixels[index] = mix(earlier.colour_at(keeps_old ? old.place : target),
                              later.colour_at(keeps_young ? young.place : target),
                              keeps_old == keeps_young ? position
                              : keeps_young            ? 1.0F
                                                       : 0.0F);
  }

  Key earlier;
  Key later;
  float position;
  Image<Rgba> frame;
};

}  // namespace impasto::builtins
