// The points of a cloud. The loops run on batches, so that cells which are off cost nothing.
#pragma once

#include "backends/builtins/noise.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

struct Mote {
  Vec3 origin;
  Vec3 colour;
  Vec3 drift{0};
  float size = 0;
  float alpha = 0;
  float loose = 0;  ///< The seconds for which it still scatters.
};

/// Consecutive points of one cell.
struct Batch {
  static constexpr int kMost = 128;

  int first;
  int count;

  /// The point of a loop's item, or -1.
  IMPASTO_PORTABLE static int point_of(const Batch* batches, Index item) {
    const Batch& batch = batches[item / kMost];
    return item % kMost < batch.count ? batch.first + static_cast<int>(item % kMost) : -1;
  }
};

struct Front {
  Vec3 origin;
  Vec3 direction;  ///< Zero for a sphere.
  float travelled;
  float width;

  IMPASTO_PORTABLE bool is_plane() const { return direction != Vec3(0); }
  IMPASTO_PORTABLE float value_at(const Vec3& point) const {
    const float distance = is_plane() ? glm::dot(point - origin, direction) : glm::length(point - origin);
    return saturate(1 - std::abs(distance - travelled) / width);
  }
};

struct Invalidate {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int point = Batch::point_of(batches, item);
    if (point < 0) return;
    motes[point] = {motes[point].origin, motes[point].colour};
    vertices[point] = {};
  }

  const Batch* batches;
  Mote* motes;
  Vertex* vertices;
};

struct Stir {
  static constexpr int kMaxFronts = 8;

  IMPASTO_PORTABLE void operator()(Index item) const {
    constexpr float kLooseSeconds = 0.5F;
    constexpr float kHoming = 4;  // The share of its drift that a point loses, each second.
    const int point = Batch::point_of(batches, item);
    if (point < 0) return;
    Mote mote = motes[point];
    // Below its size at rest, as when its cell has just come on, a point grows.
    mote.size = glm::max(mote.size - 0.9F * kTick, glm::min(mote.size + 2 * kTick, rest));
    mote.alpha = saturate(mote.alpha - kTick);
    for (int i = 0; i < front_count; ++i) {
      const float value = fronts[i].value_at(mote.origin);
      mote.size = glm::max(mote.size, value);
      mote.alpha = glm::max(mote.alpha, value);
      if (fronts[i].is_plane() && value >= 0.5F) mote.loose = kLooseSeconds;
    }
    mote.drift += kTick * (mote.loose > 0 ? wind_at(mote.origin + mote.drift) : -kHoming * mote.drift);
    mote.loose = glm::max(mote.loose - kTick, 0.0F);
    motes[point] = mote;
    const Vec3 glow(1.6F, 0.7F, 0.15F);
    vertices[point] = mote.size > 0
                          ? Vertex{mote.origin + mote.drift, Vec3(0, 1, 0),
                                   mote.colour + squared(squared(mote.alpha)) * glow, mote.size * radius}
                          : Vertex{};
  }

  IMPASTO_PORTABLE Vec3 wind_at(const Vec3& position) const {
    const Vec3 p = position * (9 / extent);
    return 0.07F * extent *
           Vec3(builtins::simplex(p.x, p.y, p.z), 0.6F + builtins::simplex(p.y, p.z, p.x),
                builtins::simplex(p.z, p.x, p.y));
  }

  const Batch* batches;
  Mote* motes;
  Vertex* vertices;
  float extent;  ///< The cloud's longest.
  float radius;  ///< Of a point of size 1.
  float rest;
  int front_count;
  Front fronts[kMaxFronts];
};

}  // namespace impasto::scenes
