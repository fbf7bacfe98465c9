// The particle kernels of the point cloud. They run on batches of the active cells, so inactive cells cost
// nothing.
#pragma once

#include "backends/builtins/noise.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

struct Particle {
  Vec3 origin;
  Vec3 colour;
  Vec3 drift{0};
  float size = 0;
  float alpha = 0;
  float scatter_seconds = 0;  ///< The time for which the particle still scatters.
};

/// A range of consecutive particles in one cell.
struct ParticleBatch {
  static constexpr int kMaxSize = 128;

  int first;
  int count;

  /// Returns the particle of a work item, or -1 if the item lies past the end of its batch.
  IMPASTO_PORTABLE static int point_of(const ParticleBatch* batches, Index item) {
    const ParticleBatch& batch = batches[item / kMaxSize];
    return item % kMaxSize < batch.count ? batch.first + static_cast<int>(item % kMaxSize) : -1;
  }
};

struct Wavefront {
  Vec3 origin;
  Vec3 direction;  ///< The direction of a plane wave, or zero for a spherical wave.
  float travelled;
  float width;

  IMPASTO_PORTABLE bool is_plane() const { return direction != Vec3(0); }
  IMPASTO_PORTABLE float value_at(const Vec3& point) const {
    const float distance = is_plane() ? glm::dot(point - origin, direction) : glm::length(point - origin);
    return saturate(1 - std::abs(distance - travelled) / width);
  }
};

struct ResetParticles {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int point = ParticleBatch::point_of(batches, item);
    if (point < 0) return;
    particles[point] = {particles[point].origin, particles[point].colour};
    vertices[point] = {};
  }

  const ParticleBatch* batches;
  Particle* particles;
  Vertex* vertices;
};

struct UpdateParticles {
  static constexpr int kMaxFronts = 8;

  IMPASTO_PORTABLE void operator()(Index item) const {
    constexpr float kScatterSeconds = 0.5F;
    constexpr float kReturnRate = 4;  // The fraction of its drift that a particle loses per second.
    const int point = ParticleBatch::point_of(batches, item);
    if (point < 0) return;
    Particle particle = particles[point];
    // A particle below its rest size grows, as it does when its cell has just become active.
    particle.size = glm::max(particle.size - 0.9F * kTimeStep, glm::min(particle.size + 2 * kTimeStep, rest));
    particle.alpha = saturate(particle.alpha - kTimeStep);
    for (int i = 0; i < front_count; ++i) {
      const float value = fronts[i].value_at(particle.origin);
      particle.size = glm::max(particle.size, value);
      particle.alpha = glm::max(particle.alpha, value);
      if (fronts[i].is_plane() && value >= 0.5F) particle.scatter_seconds = kScatterSeconds;
    }
    particle.drift += kTimeStep * (particle.scatter_seconds > 0 ? wind_at(particle.origin + particle.drift)
                                                                : -kReturnRate * particle.drift);
    particle.scatter_seconds = glm::max(particle.scatter_seconds - kTimeStep, 0.0F);
    particles[point] = particle;
    const Vec3 glow(1.6F, 0.7F, 0.15F);
    vertices[point] = particle.size > 0 ? Vertex{particle.origin + particle.drift, Vec3(0, 1, 0),
                                                 particle.colour + squared(squared(particle.alpha)) * glow,
                                                 particle.size * radius}
                                        : Vertex{};
  }

  IMPASTO_PORTABLE Vec3 wind_at(const Vec3& position) const {
    const Vec3 p = position * (9 / extent);
    return 0.07F * extent *
           Vec3(builtins::simplex(p.x, p.y, p.z), 0.6F + builtins::simplex(p.y, p.z, p.x),
                builtins::simplex(p.z, p.x, p.y));
  }

  const ParticleBatch* batches;
  Particle* particles;
  Vertex* vertices;
  float extent;  ///< The cloud's longest extent.
  float radius;  ///< The radius of a particle of size 1.
  float rest;
  int front_count;
  Wavefront fronts[kMaxFronts];
};

}  // namespace impasto::scenes
