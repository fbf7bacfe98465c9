// The kernels of the space colonisation algorithm. A step runs `Ripen`, `Sprout`, `CountSprouts` and
// `Attract`. The last accumulates the attractions that the next step grows along.
#pragma once

#include "scenes/loops/grid.h"

namespace impasto::scenes {

/// The accumulated pull of the attractors whose nearest node this is.
struct Attraction {
  static constexpr float kOne = 1 << 20;

  Word sum[3];  ///< The sum of unit directions, in two's-complement fixed point so that it is deterministic.
  AtomicArgMax nearest;
  int count;

  IMPASTO_PORTABLE Vec3 mean() const {
    const auto part = [&](int axis) {
      return to_float(static_cast<long long>(sum[axis])) / (kOne * to_float(count));
    };
    return {part(0), part(1), part(2)};
  }
};

struct NodeState {
  int parent = -1;
  int depth = 0;
  int bone = 0;
  float ripeness = 1;
  float mass = 1;
  Vec3 last_shoot{0};
};

/// A kernel's view of the nodes, which are allocated in order up to a fixed capacity.
struct NodePool {
  Vec3* positions;  ///< A free node has an invalid position.
  NodeState* states;
  Attraction* attractions;
  int* count;
  int capacity;
};

/// Advances each node's ripeness, and flags the nodes that sprout in this step.
struct Ripen {
  IMPASTO_PORTABLE void operator()(Index node) const {
    sprouts[node] = 0;
    if (node >= *pool.count) return;
    NodeState& state = pool.states[node];
    state.ripeness = saturate(state.ripeness + kTimeStep * speed * state.mass);
    // Attractors that balance each other pull a node the same way for ever, which would fill the pool with
    // copies of one shoot.
    constexpr float kMinChange = 0.05F;
    const Attraction& attraction = pool.attractions[node];
    if (attraction.count > 0 && state.ripeness >= ripe &&
        glm::distance(attraction.mean(), state.last_shoot) > kMinChange)
      sprouts[node] = 1;
  }

  NodePool pool;
  float speed;
  float ripe;
  int* sprouts;
};

/// Appends a child to each flagged node. `starts` is the prefix sum of the flags.
struct Sprout {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (node >= *pool.count) return;
    const Attraction attraction = pool.attractions[node];
    if (attraction.count > 0) pool.attractions[node] = {};
    const int child = *pool.count + starts[node];
    if (starts[node + 1] == starts[node] || child >= pool.capacity) return;
    NodeState& state = pool.states[node];
    state.last_shoot = attraction.mean();
    Rng child_rng = rng.split(child);
    pool.positions[child] = pool.positions[node] + growth * state.last_shoot;
    pool.states[child] = {.parent = static_cast<int>(node),
                          .depth = state.depth + 1,
                          .bone = bones[attraction.nearest.index()],
                          .ripeness = 0,
                          .mass = random_float(child_rng, 0.25F, 1)};
  }

  NodePool pool;
  const int* starts;
  const int* bones;  ///< The bone of each attractor.
  float growth;
  Rng rng;
};

struct CountSprouts {
  IMPASTO_PORTABLE void operator()(Index /*item*/) const {
    *pool.count = glm::min(*pool.count + starts[pool.capacity], pool.capacity);
  }

  NodePool pool;
  const int* starts;
};

/// Finds each attractor's nearest node. Within the kill distance the attractor is removed, and otherwise it
/// pulls on that node.
struct Attract {
  IMPASTO_PORTABLE void operator()(Index attractor) const {
    const Vec3 position = attractors[attractor];
    if (!is_valid(position)) return;
    const GridEntry node = nodes.nearest(position, glm::max(influence, kill));
    if (node.id < 0) return;
    const Vec3 offset = position - node.position;
    const float distance = glm::length(offset);
    if (distance < kill) {
      attractors[attractor] = invalid_position();
      return;
    }
    Attraction& attraction = attractions[node.id];
    for (int axis = 0; axis < 3; ++axis)
      atomic_add(attraction.sum[axis],
                 static_cast<Word>(static_cast<long long>(offset[axis] / distance * Attraction::kOne)));
    atomic_add(attraction.count, 1);
    attraction.nearest.update(1 / distance, static_cast<int>(attractor));
  }

  Vec3* attractors;
  GridView nodes;
  Attraction* attractions;
  float influence;
  float kill;
};

/// Gives each attractor the bone of its nearest vertex.
struct FindBones {
  IMPASTO_PORTABLE void operator()(Index attractor) const {
    int vertex = -1;
    for (float radius = 1 / vertices.inv_cell_size; vertex < 0; radius *= 2)
      vertex = vertices.nearest(attractors[attractor], radius).id;
    bones[attractor] = vertex_bones[vertex];
  }

  const Vec3* attractors;
  GridView vertices;
  const int* vertex_bones;
  int* bones;
};

}  // namespace impasto::scenes
