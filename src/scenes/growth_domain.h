// The domain in which a dendrite grows: its attractors, its initial nodes and its growth parameters.
#pragma once

#include "scenes/world.h"

namespace impasto::scenes {

struct GrowthDomain {
  struct Rules {
    float influence;
    float growth;
    float kill;
    float speed;
  };

  std::vector<Vec3> attractors;
  float unit = 1;
  Rules rules{2.37F, 0.65F, 0.49F, 22};  ///< The lengths are multiples of `unit`.
  int nodes_per_attractor = 1;
  std::vector<int> seeds;   ///< The attractors at which growth starts, if there is no trunk.
  std::vector<Vec3> trunk;  ///< A chain of initial nodes that leads up to the attractors.
};

/// Throws if one is out of range. The kill distance is cut to the growth step.
GrowthDomain::Rules checked_rules(const Dendrite::Rules& rules);

GrowthDomain make_growth_domain(const DendriteOptions& options);

struct MeshInterior {
  std::vector<Vec3> points;
  float spacing = 1;
};

/// Returns about `count` points of a regular lattice inside the mesh. The mesh's parts may overlap and have
/// small holes.
MeshInterior sample_interior(const Mesh& mesh, Index count);

}  // namespace impasto::scenes
