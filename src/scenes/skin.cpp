#include "scenes/skin.h"

#include <algorithm>
#include <glm/gtc/quaternion.hpp>

namespace impasto {
namespace {

using scenes::Mat4;
using scenes::Vec4;

std::vector<Mat4> in_the_scene(const std::vector<Skin::Node>& nodes, const std::vector<int>& order) {
  std::vector<Mat4> matrices(nodes.size());
  for (const int index : order) {
    const Skin::Node& node = nodes[index];
    matrices[index] = (node.parent < 0 ? Mat4(1) : matrices[node.parent]) * node.matrix * node.move.matrix();
  }
  return matrices;
}

Vec4 turned_between(const Vec4& from, const Vec4& to, float share) {
  const auto quaternion = [](const Vec4& q) { return glm::normalize(glm::quat(q.w, q.x, q.y, q.z)); };
  const glm::quat q = glm::slerp(quaternion(from), quaternion(to), share);
  return {q.x, q.y, q.z, q.w};
}

}  // namespace

Vec4 Skin::Track::at(float time) const {
  const std::size_t later = std::ranges::upper_bound(times, time) - times.begin();
  const auto value = [&](std::size_t key) { return values[curve == Curve::Cubic ? 3 * key + 1 : key]; };
  if (later == 0) return value(0);
  const std::size_t earlier = later - 1;
  if (later == times.size() || curve == Curve::Step) return value(earlier);
  const float span = times[later] - times[earlier];
  const float t = (time - times[earlier]) / span;
  if (curve == Curve::Cubic) {
    return glm::mix(value(earlier), value(later), t * t * (3 - 2 * t)) +
           span * t * (1 - t) * ((1 - t) * values[3 * earlier + 2] - t * values[3 * later]);
  }
  return path == Path::Rotation ? turned_between(value(earlier), value(later), t)
                                : glm::mix(value(earlier), value(later), t);
}

std::vector<Mat4> Skin::at_rest() const { return in_the_scene(nodes, order); }

std::vector<Mat4> Skin::moves_at(float time) const {
  std::vector<Node> posed = nodes;
  for (const Track& track : tracks) {
    scenes::Move& move = posed[track.node].move;
    const Vec4 value = track.at(seconds > 0 ? std::fmod(time, seconds) : 0);
    if (track.path == Track::Path::Translation) move.translation = value;
    if (track.path == Track::Path::Rotation) move.rotation = value;
    if (track.path == Track::Path::Scale) move.scale = value;
  }
  std::vector<Mat4> moves = in_the_scene(posed, order);
  const std::vector<Mat4> rest = at_rest();
  for (std::size_t i = 0; i < moves.size(); ++i)
    moves[i] = std::isnormal(glm::determinant(rest[i])) ? moves[i] * glm::inverse(rest[i]) : Mat4(1);
  return moves;
}

}  // namespace impasto
