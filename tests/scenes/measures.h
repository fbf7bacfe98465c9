#pragma once

#include <map>

#include "impasto/scenes.h"
#include "runtime/devices.h"
#include "scenes/vectors.h"

#define ON_EACH_DEVICE(Suite)                                       \
  using Suite = OnEachDevice;                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda"), \
                           [](const auto& each) { return each.param; })

namespace impasto::scenes {

using testing::HasSubstr;

struct Measures {
  double area = 0;
  double volume = 0;  ///< The signed volume, which is negative if the triangles face inwards.
};

inline Measures measure(const Mesh& mesh) {
  Measures measures;
  for (const auto& [a, b, c] : mesh.triangles) {
    const glm::dvec3 first = to_glm(mesh.positions[a]);
    const glm::dvec3 normal = glm::cross(glm::dvec3(to_glm(mesh.positions[b])) - first,
                                         glm::dvec3(to_glm(mesh.positions[c])) - first);
    measures.area += glm::length(normal) / 2;
    measures.volume += glm::dot(first, normal) / 6;
  }
  return measures;
}

/// Returns whether the mesh is watertight: each edge occurs exactly once in each direction.
inline bool is_closed(const Mesh& mesh) {
  std::map<std::pair<unsigned, unsigned>, int> edges;
  for (const auto& corners : mesh.triangles) {
    for (int i = 0; i < 3; ++i) ++edges[{corners[i], corners[(i + 1) % 3]}];
  }
  return std::ranges::all_of(edges, [&](const auto& edge) {
    return edge.second == 1 && edges.contains({edge.first.second, edge.first.first});
  });
}

/// Returns the maximum distance between corresponding points, or infinity if the counts differ.
inline float distance_between(const std::vector<Vector3>& some, const std::vector<Vector3>& others) {
  if (some.size() != others.size()) return INFINITY;
  float largest = 0;
  for (std::size_t i = 0; i < some.size(); ++i) {
    const float distance = glm::distance(to_glm(some[i]), to_glm(others[i]));
    if (!(distance <= largest)) largest = std::isnan(distance) ? INFINITY : distance;
  }
  return largest;
}

/// Returns a volume of `value(place)`, where `place` is a sample's (x, y, z).
template <class Value>
Tensor volume_of(const Int3& size, const Value& value) {
  Tensor volume(DataType::Float32, {size.z, size.y, size.x});
  for (Index i = 0; float& sample : volume.values<float>()) sample = value(Vec3(Lattice{size}.cell_at(i++)));
  return volume;
}

/// Returns a sphere whose centre is at 15.5 on each axis.
inline Mesh ball_mesh(float radius) {
  const Tensor volume =
      volume_of(Int3(32), [&](const Vec3& place) { return radius - glm::length(place - 15.5F); });
  return marching_cubes(Queue(Device("cpu")), volume, 0);
}

}  // namespace impasto::scenes
