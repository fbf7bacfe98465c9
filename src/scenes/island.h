#pragma once

#include "impasto/meshes.h"

namespace impasto::scenes {

/// Generates the built-in point cloud: wooded hills in a round sea, 48 across.
Mesh make_island(std::uint64_t seed);

}  // namespace impasto::scenes
