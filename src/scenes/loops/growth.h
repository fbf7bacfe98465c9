// Space colonisation. A step is `Ripen`, `Sprout`, `CountSprouts` and `Attract`; the last leaves the pulls
// that the next step grows along.
#pragma once

#include "scenes/loops/cells.h"

namespace impasto::scenes {

/// What the attractors that picked a node ask of it.
struct Pull {
  static constexpr float kOne = 1 << 20;

  Word sum[3];  ///< Of unit vectors, in fixed point and two's complement.
  Contest nearest;
  int count;

  IMPASTO_PORTABLE Vec3 mean() const {
    const auto part = [&](int axis) {
      return real(static_cast<long long>(sum[axis])) / (kOne * real(count));
    };
    return {part(0), part(1), part(2)};
  }
};

struct Bud {
  int parent = -1;
  int depth = 0;
  int bone = 0;
  float ripeness = 1;
  float mass = 1;
  Vec3 last_shoot{0};
};

/// The pool of nodes.
struct Plant {
  Vec3* positions;  ///< Nowhere for a free node.
  Bud* buds;
  Pull* pulls;
  int* count;
  int capacity;
};

struct Ripen {
  IMPASTO_PORTABLE void operator()(Index node) const {
    sprouts[node] = 0;
    if (node >= *plant.count) return;
    Bud& bud = plant.buds[node];
    bud.ripeness = saturate(bud.ripeness + kTick * speed * bud.mass);
    // Attractors that balance pull a node the same way for ever, which would fill the pool with one shoot.
    constexpr float kMinChange = 0.05F;
    const Pull& pull = plant.pulls[node];
    if (pull.count > 0 && bud.ripeness >= ripe && glm::distance(pull.mean(), bud.last_shoot) > kMinChange)
      sprouts[node] = 1;
  }

  Plant plant;
  float speed;
  float ripe;
  int* sprouts;
};

struct Sprout {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (node >= *plant.count) return;
    const Pull pull = plant.pulls[node];
    if (pull.count > 0) plant.pulls[node] = {};
    const int child = *plant.count + starts[node];
    if (starts[node + 1] == starts[node] || child >= plant.capacity) return;
    Bud& bud = plant.buds[node];
    bud.last_shoot = pull.mean();
    Rng own = rng.split(child);
    plant.positions[child] = plant.positions[node] + growth * bud.last_shoot;
    plant.buds[child] = {.parent = static_cast<int>(node),
                         .depth = bud.depth + 1,
                         .bone = bones[pull.nearest.winner()],
                         .ripeness = 0,
                         .mass = roll(own, 0.25F, 1)};
  }

  Plant plant;
  const int* starts;
  const int* bones;  ///< Of the attractors.
  float growth;
  Rng rng;
};

struct CountSprouts {
  IMPASTO_PORTABLE void operator()(Index /*item*/) const {
    *plant.count = glm::min(*plant.count + starts[plant.capacity], plant.capacity);
  }

  Plant plant;
  const int* starts;
};

/// One search serves both to remove an attractor and to pick its node.
struct Attract {
  IMPASTO_PORTABLE void operator()(Index attractor) const {
    const Vec3 position = attractors[attractor];
    if (!is_somewhere(position)) return;
    const Member node = nodes.nearest(position, glm::max(influence, kill));
    if (node.number < 0) return;
    const Vec3 offset = position - node.position;
    const float distance = glm::length(offset);
    if (distance < kill) {
      attractors[attractor] = nowhere();
      return;
    }
    Pull& pull = pulls[node.number];
    for (int axis = 0; axis < 3; ++axis)
      add_to(pull.sum[axis], static_cast<Word>(static_cast<long long>(offset[axis] / distance * Pull::kOne)));
    add_to(pull.count, 1);
    pull.nearest.enter(1 / distance, static_cast<int>(attractor));
  }

  Vec3* attractors;
  Cells nodes;
  Pull* pulls;
  float influence;
  float kill;
};

/// An attractor takes the bone of the nearest vertex.
struct FindBones {
  IMPASTO_PORTABLE void operator()(Index attractor) const {
    int vertex = -1;
    for (float radius = 1 / vertices.per_length; vertex < 0; radius *= 2)
      vertex = vertices.nearest(attractors[attractor], radius).number;
    bones[attractor] = vertex_bones[vertex];
  }

  const Vec3* attractors;
  Cells vertices;
  const int* vertex_bones;
  int* bones;
};

}  // namespace impasto::scenes
