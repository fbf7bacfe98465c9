#pragma once

#include <optional>

#include "scenes/loops/raster.h"
#include "scenes/world.h"

namespace impasto::scenes {

/// Draws geometry at one size, and remembers the last frame for the motion since.
class Renderer {
 public:
  Renderer(Worker& worker, Size size);

  Size size() const { return size_; }
  Rendering draw(const Geometry& geometry, const Setting& setting, const Camera& camera);

 private:
  Film rasterise(const Geometry& geometry, const Lens& lens, const Array<Contest>& samples);

  Worker* worker_;
  Size size_;
  int sun_side_;
  Array<Contest> samples_;
  Array<Contest> sun_samples_;
  Array<Vec3> positions_;
  Array<Vec3> normals_;
  Array<Vec2> exposures_;
  Array<Vec4> projected_;
  std::optional<Tally> pieces_;
  std::optional<Lens> last_lens_;
  Array<Vec3> last_positions_;
};

Camera orbit_of(const Setting& setting, double turns, Size size);

}  // namespace impasto::scenes
