#pragma once

#include <vector>

#include "scenes/loops/bones.h"

namespace impasto {

/// A glTF file's nodes, any of which can be a bone, and one animation of them.
struct Skin {
  struct Node {
    int parent = -1;
    scenes::Move move{scenes::Vec3(0), {0, 0, 0, 1}, scenes::Vec3(1)};
    scenes::Mat4 matrix{1};  ///< A node has this or a move.
  };

  struct Track {
    enum class Path : std::uint8_t { Translation, Rotation, Scale };
    enum class Curve : std::uint8_t { Step, Linear, Cubic };

    int node = 0;
    Path path = Path::Translation;
    Curve curve = Curve::Linear;
    std::vector<float> times;
    std::vector<scenes::Vec4>
        values;  ///< A cubic's come in threes: the slope before, itself, the slope after.

    scenes::Vec4 at(float time) const;
  };

  /// From each node's own space to the scene's.
  std::vector<scenes::Mat4> at_rest() const;
  /// From where each node's things are at rest to where they are then. The animation repeats.
  std::vector<scenes::Mat4> moves_at(float time) const;

  std::vector<Node> nodes;
  std::vector<int> order;  ///< Of all nodes, with parents first.
  std::vector<Track> tracks;
  float seconds = 0;
  std::vector<int> vertex_bones;  ///< The node that weighs most on each vertex.
};

}  // namespace impasto
