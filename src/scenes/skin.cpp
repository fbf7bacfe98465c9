#include "scenes/skin.h"

#include <algorithm>
#include <glm/gtc/quaternion.hpp>

namespace impasto {
namespace {

using scenes::Mat4;
using scenes::Vec4;

std::vector<Mat4> world_matrices(const std::vector<Skin::Node>& nodes, const std::vector<int>& order) {
  std::vector<Mat4> matrices(nodes.size());
  for (const int index : order) {
    const Skin::Node& node = nodes[index];
    matrices[index] =
        (node.parent < 0 ? Mat4(1) : matrices[node.parent]) * node.matrix * node.transform.matrix();
  }
  return matrices;
}

Vec4 slerp_quaternions(const Vec4& from, const Vec4& to, float t) {
  const auto quaternion = [](const Vec4& q) { return glm::normalize(glm::quat(q.w, q.x, q.y, q.z)); };
  const glm::quat q = glm::slerp(quaternion(from), quaternion(to), t);
  return {q.x, q.y, q.z, q.w};
}

}  // namespace

Vec4 Skin::Track::at(float time) const {
  const std::size_t later = std::ranges::upper_bound(times, time) - times.begin();
  const auto value = [&](std::size_t key) {
    return values[interpolation == Interpolation::Cubic ? 3 * key + 1 : key];
  };
  if (later == 0) return value(0);
  const std::size_t earlier = later - 1;
  if (later == times.size() || interpolation == Interpolation::Step) return value(earlier);
  const float span = times[later] - times[earlier];
  const float t = (time - times[earlier]) / span;
  if (interpolation == Interpolation::Cubic) {
    return glm::mix(value(earlier), value(later), t * t * (3 - 2 * t)) +
           span * t * (1 - t) * ((1 - t) * values[3 * earlier + 2] - t * values[3 * later]);
  }
  return path == Path::Rotation ? slerp_quaternions(value(earlier), value(later), t)
                                : glm::mix(value(earlier), value(later), t);
}

std::vector<Mat4> Skin::at_rest() const { return world_matrices(nodes, order); }

std::vector<Mat4> Skin::skin_matrices_at(float time) const {
  std::vector<Node> posed = nodes;
  for (const Track& track : tracks) {
    scenes::Transform& transform = posed[track.node].transform;
    const Vec4 value = track.at(seconds > 0 ? std::fmod(time, seconds) : 0);
    if (track.path == Track::Path::Translation) transform.translation = value;
    if (track.path == Track::Path::Rotation) transform.rotation = value;
    if (track.path == Track::Path::Scale) transform.scale = value;
  }
  std::vector<Mat4> matrices = world_matrices(posed, order);
  const std::vector<Mat4> rest = at_rest();
  for (std::size_t i = 0; i < matrices.size(); ++i)
    matrices[i] = std::isnormal(glm::determinant(rest[i])) ? matrices[i] * glm::inverse(rest[i]) : Mat4(1);
  return matrices;
}

}  // namespace impasto
