#pragma once

#include <vector>

#include "scenes/loops/bones.h"

namespace impasto {

/// The node hierarchy of a glTF file, in which any node can be a bone, and one animation of it.
struct Skin {
  struct Node {
    int parent = -1;
    scenes::Transform transform{scenes::Vec3(0), {0, 0, 0, 1}, scenes::Vec3(1)};
    scenes::Mat4 matrix{1};  ///< A glTF node has either this matrix or a `transform`.
  };

  struct Track {
    enum class Path : std::uint8_t { Translation, Rotation, Scale };
    enum class Interpolation : std::uint8_t { Step, Linear, Cubic };

    int node = 0;
    Path path = Path::Translation;
    Interpolation interpolation = Interpolation::Linear;
    std::vector<float> times;
    /// The keyframe values. A cubic spline has three per key: in-tangent, value and out-tangent.
    std::vector<scenes::Vec4> values;

    scenes::Vec4 at(float time) const;
  };

  /// Returns each node's local-to-world matrix in the rest pose.
  std::vector<scenes::Mat4> at_rest() const;
  /// Returns each node's matrix from the rest pose to the pose at `time`. The animation loops.
  std::vector<scenes::Mat4> skin_matrices_at(float time) const;

  std::vector<Node> nodes;
  std::vector<int> order;  ///< All node indices in topological order, with parents first.
  std::vector<Track> tracks;
  float seconds = 0;
  std::vector<int> vertex_bones;  ///< The node with the largest skin weight on each vertex.
};

}  // namespace impasto
