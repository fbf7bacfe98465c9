// The kernels of the crowd: steering behaviours, boids and the agents' geometry. A steering force is the
// change of velocity in one step.
#pragma once

#include "scenes/loops/grid.h"
#include "scenes/loops/maps.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

enum class SteeringMode : std::uint8_t { Wander, Gather, Flow, Boids, Stop };

struct AgentState {
  Vec3 position;
  Vec2 velocity;
  float heading;
  float life;
};

/// An agent's constant properties. They are regenerated from its random stream, which is cheaper than loading
/// them.
struct AgentTraits {
  IMPASTO_PORTABLE explicit AgentTraits(Rng rng)
      : size(random_float(rng, 0.9F, 1.1F)),
        pace(random_float(rng, 0.75F, 1.1F)),
        ring(random_float(rng, 5, 45)),
        tolerance(3 * random_float(rng, 0.1F, 1)),
        min_throttle(random_float(rng)),
        hue(random_float(rng)) {}

  float size;
  float pace;
  float ring;          ///< The radius of the circle that the agent gathers on.
  float tolerance;     ///< The distance from that circle at which the agent has arrived.
  float min_throttle;  ///< The agent is alive at throttles from about this value up.
  float hue;
};

struct Ground {
  FloorMap<float> heights;
  FloorMap<float> obstacles;
  float side;
  float height;

  IMPASTO_PORTABLE Vec2 uv_of(const Vec2& point) const { return point / side + 0.5F; }
  IMPASTO_PORTABLE float height_at(const Vec2& point) const {
    return height * heights.bilinear(uv_of(point));
  }
  IMPASTO_PORTABLE float obstacle_at(const Vec2& point) const { return obstacles.bilinear(uv_of(point)); }
  IMPASTO_PORTABLE Vec2 repulsion_at(const Vec2& point) const {
    const float reach = side / 256;
    const auto fall = [&](const Vec2& step) { return obstacle_at(point - step) - obstacle_at(point + step); };
    return 15.0F * Vec2(fall({reach, 0}), fall({0, reach}));
  }
};

struct SpawnAgents {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    constexpr int kTries = 32;  // The limit on attempts to find a place that is free of obstacles.
    Rng agent_rng = rng.split(agent);
    Vec2 point{};
    for (int attempt = 0; attempt < kTries; ++attempt) {
      const Vec4 box = emitters[agent_rng.uniform_index(emitter_count)];
      point = {random_float(agent_rng, box.x, box.z), random_float(agent_rng, box.y, box.w)};
      if (ground.obstacle_at(point) + glm::length(ground.repulsion_at(point)) < 0.1F) break;
    }
    states[agent] = {with_height(point, ground.height_at(point)), Vec2(0), random_float(agent_rng, 0, kTwoPi),
                     0};
  }

  Ground ground;
  const Vec4* emitters;  ///< Each emitter's rectangle, as (min x, min z, max x, max z).
  int emitter_count;
  Rng rng;
  AgentState* states;
};

struct GatherLivePositions {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    const AgentState& state = states[agent];
    positions[agent] = state.life > 0 ? with_height(xz(state.position), 0) : invalid_position();
  }

  const AgentState* states;
  Vec3* positions;
};

/// Copies the velocities into the grid's order, in which neighbours are adjacent in memory.
struct SortVelocities {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot < cells.point_count()) velocities[slot] = states[cells.entries[slot].id].velocity;
  }

  GridView cells;
  const AgentState* states;
  Vec2* velocities;
};

/// Applies the boids rules. Work items follow the grid's order, so that those of one warp or one CPU thread
/// read the same neighbours.
struct Flock {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot >= cells.point_count()) return;
    const GridEntry self = cells.entries[slot];
    Vec2 separation(0);
    Vec2 alignment(0);
    Vec2 cohesion(0);
    const float reach = glm::max(radii.x, glm::max(radii.y, radii.z));
    cells.visit_near(self.position, reach, [&](int other, const Vec3& offset, float square) {
      if (square == 0) return;
      if (square < squared(radii.x)) separation -= xz(offset) / square;
      if (square < squared(radii.y)) alignment += velocities[other];
      if (square < squared(radii.z)) cohesion += xz(offset);
    });
    const Vec2 velocity = velocities[slot];
    const auto steer = [&](const Vec2& desired) {
      return desired == Vec2(0) ? desired : 0.1F * clamp_length(safe_normalize(desired) - velocity, 1);
    };
    states[self.id].velocity = velocity + steer(separation) + steer(alignment) + steer(cohesion);
  }

  GridView cells;
  const Vec2* velocities;
  Vec3 radii;
  AgentState* states;
};

struct UpdateAgents {
  IMPASTO_PORTABLE void operator()(Index agent) const {
    constexpr float kClearing = 5;  // The radius around the centre that is kept free.
    constexpr float kDrag = 0.975F;
    const AgentTraits traits(rng.split(agent));
    AgentState state = states[agent];
    Vec2 point = xz(state.position);
    Vec2& velocity = state.velocity;
    velocity += steering(state, traits, agent);
    if (mode != SteeringMode::Stop) velocity += ground.repulsion_at(point);
    velocity += 0.2F * saturate(kClearing - glm::length(point)) * safe_normalize(point);
    velocity *= kDrag;
    point += velocity * (kTimeStep * traits.pace);
    for (int axis = 0; axis < 2; ++axis) {
      if (std::abs(point[axis]) <= ground.side / 2) continue;
      velocity[axis] = std::copysign(velocity[axis], -point[axis]);
      point[axis] = std::copysign(ground.side / 2, point[axis]);
    }
    state.position = with_height(point, ground.height_at(point));
    if (velocity != Vec2(0))
      state.heading += kTimeStep * std::remainder(std::atan2(velocity.y, velocity.x) - state.heading, kTwoPi);
    state.life = saturate(state.life +
                          (traits.min_throttle <= glm::mix(-0.01F, 1.0F, throttle) ? kTimeStep : -kTimeStep));
    states[agent] = state;
  }

  IMPASTO_PORTABLE Vec2 steering(const AgentState& state, const AgentTraits& traits, Index agent) const {
    constexpr int kWanderSteps = 240;
    const Vec2 point = xz(state.position);
    const Vec2 outward = safe_normalize(point, Vec2(1, 0));
    const Vec2 to_ring = outward * traits.ring - point;
    switch (mode) {
      case SteeringMode::Wander: {
        Rng wander = rng.split(agent).split((step + agent) / kWanderSteps);
        return 0.1F * (0.5F * direction_at(random_float(wander, 0, kTwoPi)) + direction_at(state.heading) -
                       state.velocity);
      }
      case SteeringMode::Gather:
        return glm::length(to_ring) < traits.tolerance ? Vec2(0) : 0.1F * clamp_length(to_ring, 1);
      case SteeringMode::Flow:
        return Vec2(-outward.y, outward.x) * (0.1F * saturate(glm::length(point) / 100)) +
               clamp_length(to_ring, 0.1F);
      default: return Vec2(0);
    }
  }

  Ground ground;
  SteeringMode mode;
  float throttle;
  Index step;
  Rng rng;
  AgentState* states;
};

/// Places a vertex of an agent's figure, which grows as the agent comes alive, and leans and bobs as it
/// walks. The prototype's white vertices take the colour of the clothes.
struct PlaceFigure {
  IMPASTO_PORTABLE Vertex operator()(int agent, const Vertex& prototype) const {
    const AgentState& state = states[agent];
    if (state.life <= 0) return {};
    const AgentTraits traits(rng.split(agent));
    const Vec3 clothes[] = {{0.75F, 0.04F, 0.06F}, {0.95F, 0.3F, 0.03F}, {0.95F, 0.7F, 0.12F},
                            {0.03F, 0.5F, 0.42F},  {0.03F, 0.2F, 0.6F},  {0.25F, 0.08F, 0.45F}};
    const Vec2 lean = 0.08F * clamp_length(state.velocity, 3);
    const Mat3 frame =
        basis_around(safe_normalize(with_height(lean, 1)), with_height(direction_at(state.heading), 0));
    const float bob = glm::length(lean) * std::abs(std::sin(8 * traits.pace * seconds + kTwoPi * traits.hue));
    return {state.position + Vec3(0, bob, 0) + frame * prototype.position * (traits.size * state.life),
            frame * prototype.normal,
            prototype.colour == Vec3(1) ? ramp(clothes, (traits.ring - 5) / 40 + 0.2F * (traits.hue - 0.5F))
                                        : prototype.colour};
  }

  const AgentState* states;
  float seconds;
  Rng rng;
};

/// Displaces a vertex of the ground by the height map, and raises the obstacles. The prototype is a plane
/// from -0.5 to 0.5.
struct PlaceGround {
  IMPASTO_PORTABLE float wall_at(const Vec2& point) const {
    return glm::smoothstep(0.45F, 0.95F, ground.obstacle_at(point));
  }
  IMPASTO_PORTABLE float top_at(const Vec2& point) const {
    constexpr float kWallHeight = 4;
    return ground.height_at(point) + kWallHeight * wall_at(point);
  }

  IMPASTO_PORTABLE Vertex operator()(int /*copy*/, const Vertex& prototype) const {
    const Vec2 point = ground.side * xz(prototype.position);
    const float reach = ground.side / 512;
    const auto fall = [&](const Vec2& step) { return top_at(point - step) - top_at(point + step); };
    const Vec3 soil[] = {
        {0.62F, 0.5F, 0.36F}, {0.22F, 0.32F, 0.08F}, {0.1F, 0.24F, 0.06F}, {0.05F, 0.16F, 0.06F}};
    return {with_height(point, top_at(point)),
            safe_normalize(Vec3(fall({reach, 0}), 2 * reach, fall({0, reach}))),
            glm::mix(ramp(soil, ground.heights.bilinear(ground.uv_of(point))), Vec3(0.8F, 0.76F, 0.7F),
                     wall_at(point))};
  }

  Ground ground;
};

}  // namespace impasto::scenes
