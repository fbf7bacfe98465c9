#pragma once

#include "scenes/geometry.h"

namespace impasto::scenes {

struct Isosurface {
  Array<Vec3> positions;
  Array<Vec3> normals;
  Array<Triangle> triangles;
};

/// As `marching_cubes`, but the result stays on the device. It waits for the surface's size.
Isosurface extract_surface(Worker& worker, const DeviceTensor& volume, float threshold);

}  // namespace impasto::scenes
