// The kernels that turn a dendrite into geometry: as tubes, or voxelised into a volume.
#pragma once

#include "scenes/loops/growth.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// Adds each new node to its own subtree size and to those of its ancestors.
struct CountDescendants {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (node >= *pool.count || is_counted[node] != 0) return;
    is_counted[node] = 1;
    for (int ancestor = static_cast<int>(node); ancestor >= 0; ancestor = pool.states[ancestor].parent)
      atomic_add(subtree_sizes[ancestor], 1);
  }

  NodePool pool;
  int* is_counted;
  int* subtree_sizes;
};

/// Gives each node's branch: the segment from its parent, in the current pose and shortened by its ripeness.
struct Branches {
  struct Ends {
    Vec3 from;
    Vec3 to;
  };

  IMPASTO_PORTABLE bool has(Index node) const { return node < *pool.count; }
  IMPASTO_PORTABLE Vec3 posed_position(Index node) const {
    return transform_point(bones[pool.states[node].bone], pool.positions[node]);
  }
  IMPASTO_PORTABLE Ends operator[](Index node) const {
    const NodeState& state = pool.states[node];
    const Vec3 from = posed_position(state.parent < 0 ? node : state.parent);
    return {from, glm::mix(from, posed_position(node), state.ripeness)};
  }

  NodePool pool;
  const Mat4* bones;
};

/// Places a vertex of a branch's tube. The prototype is a capsule of radius 1, whose shaft runs from 0 to 1
/// along y.
struct PlaceTube {
  IMPASTO_PORTABLE Vertex operator()(int node, const Vertex& prototype) const {
    constexpr float kTaper = 0.3F;       // The radius grows with this power of the subtree's size.
    constexpr float kWidestFork = 1.4F;  // The maximum ratio of a branch's base radius to its end radius.
    constexpr float kHeavyLoad = 400;
    if (!branches.has(node)) return {};
    const NodeState& state = branches.pool.states[node];
    const float t = saturate(prototype.position.y);
    const float end_radius = std::pow(to_float(subtree_sizes[node]), kTaper);
    const float base_radius =
        glm::min(std::pow(to_float(subtree_sizes[state.parent < 0 ? node : state.parent]), kTaper),
                 kWidestFork * end_radius);
    const float radius = glm::mix(base_radius, end_radius, t);
    const auto [from, to] = branches[node];
    const Mat3 frame = basis_around(safe_normalize(to - from, Vec3(0, 1, 0)));
    const Vec3 outward = frame * (prototype.position - Vec3(0, t, 0));
    const float swelling = subtree_sizes[node] == 1 ? glm::mix(1.0F, blossom, t * state.ripeness) : 1;
    return {glm::mix(from, to, t) + twig_radius * radius * swelling * outward, outward,
            ramp(colours, std::log(radius) / (kTaper * std::log(kHeavyLoad)))};
  }

  Branches branches;
  const int* subtree_sizes;
  float twig_radius;
  float blossom;    ///< The factor by which a twig widens at its tip.
  Vec3 colours[4];  ///< The colour ramp from the twigs to the trunk.
};

/// A cubic grid of voxels, each sampled at its centre.
struct VoxelGrid {
  Lattice lattice;
  Vec3 first_centre;
  float voxel;  ///< The side of a voxel.
};

/// Splats each branch into the volume by atomic max. The value falls from 1 on its axis to 0 at `thickness`
/// voxels.
struct Voxelize {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (!branches.has(node)) return;
    const Branches::Ends ends = branches[node];
    const Vec3 from = (ends.from - voxel_grid.first_centre) / voxel_grid.voxel;
    const Vec3 edge = (ends.to - ends.from) / voxel_grid.voxel;
    const Int3 first = voxel_grid.lattice.nearest(glm::min(from, from + edge) - thickness + 1.0F);
    const Int3 last = voxel_grid.lattice.nearest(glm::max(from, from + edge) + thickness);
    for (int z = first.z; z <= last.z; ++z) {
      for (int y = first.y; y <= last.y; ++y) {
        for (int x = first.x; x <= last.x; ++x) {
          const Vec3 offset = Vec3(x, y, z) - from;
          const float distance =
              glm::length(offset - edge * saturate(glm::dot(offset, edge) / squared_length(edge)));
          if (distance < thickness)
            atomic_max(volume[voxel_grid.lattice.index_of({x, y, z})], float_bits(1 - distance / thickness));
        }
      }
    }
  }

  Branches branches;
  VoxelGrid voxel_grid;
  float thickness;
  unsigned* volume;  ///< The voxels, as the bits of float32 values.
};

/// Transforms the isosurface's vertices from voxel space to world space, and colours them by height.
struct ToWorldSpace {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Vec3 position = voxel_grid.first_centre + voxel_grid.voxel * positions[index];
    vertices[index] = {position, normals[index],
                       ramp(colours, 0.8F * (bounds.high.y - position.y) / bounds.size().y)};
  }

  VoxelGrid voxel_grid;
  Box bounds;
  const Vec3* positions;
  const Vec3* normals;
  Vertex* vertices;
  Vec3 colours[4];
};

}  // namespace impasto::scenes
