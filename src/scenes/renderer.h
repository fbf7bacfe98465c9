#pragma once

#include <optional>

#include "scenes/loops/raster.h"
#include "scenes/world.h"

namespace impasto::scenes {

/// Renders geometry at one size, and keeps the last frame's camera and positions for motion vectors.
class Renderer {
 public:
  Renderer(DeviceContext& context, Size size);

  Size size() const { return size_; }
  Rendering draw(const Geometry& geometry, const ViewSettings& view_settings, const Camera& camera);

 private:
  VisibilityBuffer rasterise(const Geometry& geometry, const Projection& projection,
                             const DeviceArray<AtomicArgMax>& samples);

  DeviceContext* context_;
  Size size_;
  int shadow_map_side_;
  DeviceArray<AtomicArgMax> samples_;
  DeviceArray<AtomicArgMax> shadow_map_;
  DeviceArray<Vec3> positions_;
  DeviceArray<Vec3> normals_;
  DeviceArray<Vec2> light_factors_;
  DeviceArray<Vec4> projected_;
  std::optional<PrefixSum> tile_starts_;
  std::optional<Projection> last_projection_;
  DeviceArray<Vec3> last_positions_;
};

Camera orbit_of(const ViewSettings& view_settings, double turns, Size size);

}  // namespace impasto::scenes
