#include "scenes/vectors.h"

#include <algorithm>

namespace impasto::scenes {

void check_mesh(const Mesh& mesh) {
  const std::size_t count = mesh.positions.size();
  for (const std::size_t other : {mesh.normals.size(), mesh.colours.size()}) {
    if (other != 0 && other != count)
      fail("a mesh has {} positions, but {} normals or colours", count, other);
  }
  for (const auto& triangle : mesh.triangles) {
    if (const std::uint32_t corner = std::ranges::max(triangle); corner >= count)
      fail("a triangle has the vertex {}, of only {}", corner, count);
  }
}

Box bounds_of(std::span<const Vector3> points) {
  // The limit on the distance from the origin, in multiples of the extent.
  constexpr float kMaxDistance = 1e4;
  Box box;
  for (const Vector3& point : points) {
    if (is_finite(to_glm(point))) box.include(to_glm(point));
  }
  if (!(box.longest() > 0)) fail("the mesh has no two different points");
  check_range("the extent of a mesh", box.longest(), 1e-9, 1e9);
  if (!(glm::length(box.centre()) < kMaxDistance * box.longest()))
    fail("the mesh lies too far from the origin for its size; move it there");
  return box;
}

}  // namespace impasto::scenes
