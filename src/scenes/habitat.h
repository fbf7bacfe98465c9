// Where a dendrite grows: its attractors, its first nodes and its defaults.
#pragma once

#include "scenes/world.h"

namespace impasto::scenes {

struct Habitat {
  struct Rules {
    float influence;
    float growth;
    float kill;
    float speed;
  };

  std::vector<Vec3> attractors;
  float unit = 1;
  Rules rules{2.37F, 0.65F, 0.49F, 22};  ///< Lengths are in units.
  int nodes_per_attractor = 1;
  std::vector<int> seeds;   ///< Attractors on which growth starts,
  std::vector<Vec3> trunk;  ///< or else a chain of nodes that reaches them.
};

Habitat make_habitat(const DendriteOptions& options);

struct Filling {
  std::vector<Vec3> points;
  float spacing = 1;
};

/// About `count` points of a lattice, inside the mesh. Its parts may overlap, and have small holes.
Filling fill_mesh(const Mesh& mesh, Index count);

}  // namespace impasto::scenes
