#pragma once

#include "scenes/geometry.h"

namespace impasto::scenes {

struct Isosurface {
  DeviceArray<Vec3> positions;
  DeviceArray<Vec3> normals;
  DeviceArray<Triangle> triangles;
};

/// Works as `marching_cubes` does, but leaves the result on the device. It waits for the device, to read the
/// vertex and triangle counts.
Isosurface extract_surface(DeviceContext& context, const DeviceTensor& volume, float threshold);

}  // namespace impasto::scenes
