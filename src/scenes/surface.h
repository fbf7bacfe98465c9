#pragma once

#include "scenes/geometry.h"

namespace impasto::scenes {

/// As `marching_cubes`, but the result stays on the device. It waits for the surface's size.
Geometry extract_surface(Worker& worker, const DeviceTensor& volume, float threshold);

}  // namespace impasto::scenes
