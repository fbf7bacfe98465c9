// How a dendrite is shown: as tubes, or baked into a volume.
#pragma once

#include "scenes/loops/growth.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// Adds each new node to the load of all that bear it.
struct Weigh {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (node >= *plant.count || is_weighed[node] != 0) return;
    is_weighed[node] = 1;
    for (int bearer = static_cast<int>(node); bearer >= 0; bearer = plant.buds[bearer].parent)
      add_to(loads[bearer], 1);
  }

  Plant plant;
  int* is_weighed;
  int* loads;
};

/// The edge from a node's parent to it, as far as it has ripened, in the pose of the moment.
struct Branches {
  struct Ends {
    Vec3 from;
    Vec3 to;
  };

  IMPASTO_PORTABLE bool has(Index node) const { return node < *plant.count; }
  IMPASTO_PORTABLE Vec3 shown(Index node) const {
    return moved(bones[plant.buds[node].bone], plant.positions[node]);
  }
  IMPASTO_PORTABLE Ends operator[](Index node) const {
    const Bud& bud = plant.buds[node];
    const Vec3 from = shown(bud.parent < 0 ? node : bud.parent);
    return {from, glm::mix(from, shown(node), bud.ripeness)};
  }

  Plant plant;
  const Mat4* bones;
};

/// The pattern is a capsule of radius 1, whose shaft runs from 0 to 1 along y.
struct PlaceTube {
  IMPASTO_PORTABLE Vertex operator()(int node, const Vertex& pattern) const {
    constexpr float kTaper = 0.3F;       // The radius grows with this power of the load.
    constexpr float kWidestFork = 1.4F;  // A branch's base against its end.
    constexpr float kHeavyLoad = 400;
    if (!branches.has(node)) return {};
    const Bud& bud = branches.plant.buds[node];
    const float share = saturate(pattern.position.y);
    const float own = std::pow(real(loads[node]), kTaper);
    const float base =
        glm::min(std::pow(real(loads[bud.parent < 0 ? node : bud.parent]), kTaper), kWidestFork * own);
    const float girth = glm::mix(base, own, share);
    const auto [from, to] = branches[node];
    const Mat3 frame = frame_around(unit(to - from, Vec3(0, 1, 0)));
    const Vec3 outward = frame * (pattern.position - Vec3(0, share, 0));
    const float swelling = loads[node] == 1 ? glm::mix(1.0F, blossom, share * bud.ripeness) : 1;
    return {glm::mix(from, to, share) + twig_radius * girth * swelling * outward, outward,
            ramp(colours, std::log(girth) / (kTaper * std::log(kHeavyLoad)))};
  }

  Branches branches;
  const int* loads;
  float twig_radius;
  float blossom;    ///< How many times as wide a twig ends.
  Vec3 colours[4];  ///< From the twigs to the trunk.
};

/// A cube of voxels, each sampled at its centre.
struct Mould {
  Lattice lattice;
  Vec3 first_centre;
  float voxel;
};

struct Bake {
  IMPASTO_PORTABLE void operator()(Index node) const {
    if (!branches.has(node)) return;
    const Branches::Ends ends = branches[node];
    const Vec3 from = (ends.from - mould.first_centre) / mould.voxel;
    const Vec3 edge = (ends.to - ends.from) / mould.voxel;
    const Int3 first = mould.lattice.nearest(glm::min(from, from + edge) - thickness + 1.0F);
    const Int3 last = mould.lattice.nearest(glm::max(from, from + edge) + thickness);
    for (int z = first.z; z <= last.z; ++z) {
      for (int y = first.y; y <= last.y; ++y) {
        for (int x = first.x; x <= last.x; ++x) {
          const Vec3 offset = Vec3(x, y, z) - from;
          const float distance =
              glm::length(offset - edge * saturate(glm::dot(offset, edge) / squared_length(edge)));
          if (distance < thickness)
            raise_to(volume[mould.lattice.index_of({x, y, z})], bits_of(1 - distance / thickness));
        }
      }
    }
  }

  Branches branches;
  Mould mould;
  float thickness;
  unsigned* volume;  ///< Of float32.
};

/// Brings the surface of a baked volume into the scene, and colours it by height.
struct Unmould {
  IMPASTO_PORTABLE void operator()(Index index) const {
    const Vec3 position = mould.first_centre + mould.voxel * positions[index];
    vertices[index] = {position, normals[index],
                       ramp(colours, 0.8F * (bounds.high.y - position.y) / bounds.size().y)};
  }

  Mould mould;
  Box bounds;
  const Vec3* positions;
  const Vec3* normals;
  Vertex* vertices;
  Vec3 colours[4];
};

}  // namespace impasto::scenes
