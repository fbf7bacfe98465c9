// A crowd. What a mode adds to a velocity is for one step.
#pragma once

#include "scenes/loops/cells.h"
#include "scenes/loops/maps.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

enum class Gait : std::uint8_t { Wander, Gather, Flow, Boids, Stop };

struct Walker {
  Vec3 position;
  Vec2 velocity;
  float heading;
  float life;
};

/// What an agent keeps for life. Its dice give them anew, which is cheaper than reading them.
struct Traits {
  IMPASTO_PORTABLE explicit Traits(Rng rng)
      : size(roll(rng, 0.9F, 1.1F)),
        pace(roll(rng, 0.75F, 1.1F)),
        ring(roll(rng, 5, 45)),
        slack(3 * roll(rng, 0.1F, 1)),
        lot(roll(rng)),
        hue(roll(rng)) {}

  float size;
  float pace;
  float ring;   ///< The radius of the circle that it gathers on.
  float slack;  ///< How near to that is near enough.
  float lot;    ///< It lives at throttles from about this on.
  float hue;
};

struct Ground {
  Map<float> heights;
  Map<float> obstacles;
  float side;
  float height;

  IMPASTO_PORTABLE Vec2 place_of(const Vec2& point) const { return point / side + 0.5F; }
  IMPASTO_PORTABLE float height_at(const Vec2& point) const {
    return height * heights.smooth(place_of(point));
  }
  IMPASTO_PORTABLE float obstacle_at(const Vec2& point) const { return obstacles.smooth(place_of(point)); }
  IMPASTO_PORTABLE Vec2 push_at(const Vec2& point) const {
    const float reach = side / 256;
    const auto fall = [&](const Vec2& step) { return obstacle_at(point - step) - obstacle_at(point + step); };
    return 15.0F * Vec2(fall({reach, 0}), fall({0, reach}));
  }
};

struct Emit {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    constexpr int kTries = 32;  // To find a place that is free of obstacles.
    Rng own = rng.split(agent);
    Vec2 point{};
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const Vec4 box = emitters[own.uniform_index(emitter_count)];
      point = {roll(own, box.x, box.z), roll(own, box.y, box.w)};
      if (ground.obstacle_at(point) + glm::length(ground.push_at(point)) < 0.1F) break;
    }
    walkers[agent] = {lifted(point, ground.height_at(point)), Vec2(0), roll(own, 0, kTurn), 0};
  }

  Ground ground;
  const Vec4* emitters;  ///< The low x and z, and the high.
  int emitter_count;
  Rng rng;
  Walker* walkers;
};

struct PlaceLiving {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    const Walker& walker = walkers[agent];
    places[agent] = walker.life > 0 ? lifted(on_floor(walker.position), 0) : nowhere();
  }

  const Walker* walkers;
  Vec3* places;
};

/// Into the order of the grid, where neighbours lie side by side.
struct SortVelocities {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot < cells.population()) velocities[slot] = walkers[cells.members[slot].number].velocity;
  }

  Cells cells;
  const Walker* walkers;
  Vec2* velocities;
};

/// The items are slots of the grid, so that those of one warp or one thread read the same neighbours.
struct Flock {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot >= cells.population()) return;
    const Member self = cells.members[slot];
    Vec2 apart(0);
    Vec2 alike(0);
    Vec2 together(0);
    const float reach = glm::max(radii.x, glm::max(radii.y, radii.z));
    cells.visit_near(self.position, reach, [&](int other, const Vec3& offset, float square) {
      if (square == 0) return;
      if (square < squared(radii.x)) apart -= on_floor(offset) / square;
      if (square < squared(radii.y)) alike += velocities[other];
      if (square < squared(radii.z)) together += on_floor(offset);
    });
    const Vec2 velocity = velocities[slot];
    const auto steer = [&](const Vec2& wish) {
      return wish == Vec2(0) ? wish : 0.1F * capped(unit(wish) - velocity, 1);
    };
    walkers[self.number].velocity = velocity + steer(apart) + steer(alike) + steer(together);
  }

  Cells cells;
  const Vec2* velocities;
  Vec3 radii;
  Walker* walkers;
};

struct Walk {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    constexpr float kClearing = 5;  // The radius that is kept free, around the centre.
    constexpr float kDrag = 0.975F;
    const Traits traits(rng.split(agent));
    Walker walker = walkers[agent];
    Vec2 point = on_floor(walker.position);
    Vec2& velocity = walker.velocity;
    velocity += urge(walker, traits, agent);
    if (gait != Gait::Stop) velocity += ground.push_at(point);
    velocity += 0.2F * saturate(kClearing - glm::length(point)) * unit(point);
    velocity *= kDrag;
    point += velocity * (kTick * traits.pace);
    for (int axis = 0; axis < 2; ++axis) {
      if (std::abs(point[axis]) <= ground.side / 2) continue;
      velocity[axis] = std::copysign(velocity[axis], -point[axis]);
      point[axis] = std::copysign(ground.side / 2, point[axis]);
    }
    walker.position = lifted(point, ground.height_at(point));
    if (velocity != Vec2(0))
      walker.heading += kTick * std::remainder(std::atan2(velocity.y, velocity.x) - walker.heading, kTurn);
    walker.life = saturate(walker.life + (traits.lot <= glm::mix(-0.01F, 1.0F, throttle) ? kTick : -kTick));
    walkers[agent] = walker;
  }

  IMPASTO_PORTABLE Vec2 urge(const Walker& walker, const Traits& traits, Index agent) const {
    constexpr int kWhimSteps = 240;
    const Vec2 point = on_floor(walker.position);
    const Vec2 outward = unit(point, Vec2(1, 0));
    const Vec2 to_ring = outward * traits.ring - point;
    switch (gait) {
      case Gait::Wander: {
        Rng whim = rng.split(agent).split((step + agent) / kWhimSteps);
        return 0.1F * (0.5F * along(roll(whim, 0, kTurn)) + along(walker.heading) - walker.velocity);
      }
      case Gait::Gather: return glm::length(to_ring) < traits.slack ? Vec2(0) : 0.1F * capped(to_ring, 1);
      case Gait::Flow:
        return Vec2(-outward.y, outward.x) * (0.1F * saturate(glm::length(point) / 100)) +
               capped(to_ring, 0.1F);
      default: return Vec2(0);
    }
  }

  Ground ground;
  Gait gait;
  float throttle;
  Index step;
  Rng rng;
  Walker* walkers;
};

/// A figure grows as it comes to life, and leans and bobs as it walks. White parts of the pattern are
/// clothes.
struct PlaceFigure {
  IMPASTO_PORTABLE Vertex operator()(int agent, const Vertex& pattern) const {
    const Walker& walker = walkers[agent];
    if (walker.life <= 0) return {};
    const Traits traits(rng.split(agent));
    const Vec3 clothes[] = {{0.75F, 0.04F, 0.06F}, {0.95F, 0.3F, 0.03F}, {0.95F, 0.7F, 0.12F},
                            {0.03F, 0.5F, 0.42F},  {0.03F, 0.2F, 0.6F},  {0.25F, 0.08F, 0.45F}};
    const Vec2 lean = 0.08F * capped(walker.velocity, 3);
    const Mat3 frame = frame_around(unit(lifted(lean, 1)), lifted(along(walker.heading), 0));
    const float bob = glm::length(lean) * std::abs(std::sin(8 * traits.pace * seconds + kTurn * traits.hue));
    return {walker.position + Vec3(0, bob, 0) + frame * pattern.position * (traits.size * walker.life),
            frame * pattern.normal,
            pattern.colour == Vec3(1) ? ramp(clothes, (traits.ring - 5) / 40 + 0.2F * (traits.hue - 0.5F))
                                      : pattern.colour};
  }

  const Walker* walkers;
  float seconds;
  Rng rng;
};

/// The pattern is a sheet from -0.5 to 0.5. Obstacles stand up from it.
struct PlaceGround {
  IMPASTO_PORTABLE float wall_at(const Vec2& point) const {
    return glm::smoothstep(0.45F, 0.95F, ground.obstacle_at(point));
  }
  IMPASTO_PORTABLE float top_at(const Vec2& point) const {
    constexpr float kWallHeight = 4;
    return ground.height_at(point) + kWallHeight * wall_at(point);
  }

  IMPASTO_PORTABLE Vertex operator()(int /*copy*/, const Vertex& pattern) const {
    const Vec2 point = ground.side * on_floor(pattern.position);
    const float reach = ground.side / 512;
    const auto fall = [&](const Vec2& step) { return top_at(point - step) - top_at(point + step); };
    const Vec3 soil[] = {
        {0.62F, 0.5F, 0.36F}, {0.22F, 0.32F, 0.08F}, {0.1F, 0.24F, 0.06F}, {0.05F, 0.16F, 0.06F}};
    return {lifted(point, top_at(point)), unit(Vec3(fall({reach, 0}), 2 * reach, fall({0, reach}))),
            glm::mix(ramp(soil, ground.heights.smooth(ground.place_of(point))), Vec3(0.8F, 0.76F, 0.7F),
                     wall_at(point))};
  }

  Ground ground;
};

}  // namespace impasto::scenes
