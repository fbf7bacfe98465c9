// Appends ONNX nodes to a graph, in the terms of pictures.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "frames/port.h"
#include "graph/graph.h"

namespace impasto {

/// A float32 value of the shape [1, channels, height, width].
struct Planes {
  std::string name;
  std::int64_t channels = 0;
  Size size;
};

/// `value * gain + offset`, with one of each for every channel.
struct Affine {
  std::vector<double> gain;
  std::vector<double> offset;

  Affine inverse() const;
};

enum class Interpolation : std::uint8_t { Linear, Cubic };

/// A request that would change nothing adds no node, so that the common case stays small enough to fuse.
class GraphWriter {
 public:
  using Attributes = decltype(Node::attributes);

  explicit GraphWriter(Graph& graph) : graph_(graph) {}

  /// Gives the name of the node's one output.
  std::string node(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {});
  /// Makes `value` known as `name` too.
  void alias(const std::string& value, const std::string& name);
  std::string floats(const Shape& shape, std::span<const double> values);
  std::string number(double value) { return floats({}, {&value, 1}); }
  std::string integers(const std::vector<std::int64_t>& values);
  std::string cast(const std::string& value, DataType from, DataType to);

  /// From a value of the port's type and layout, at the port's size.
  Planes from_port(const Port& port);
  /// To the port's type and layout. Integers are rounded and clamped.
  std::string to_port(const Planes& planes, const Port& port);

  /// An element-wise operator, whose other inputs broadcast to the shape of `first`.
  Planes apply(const std::string& op, const Planes& first, std::vector<std::string> others = {});
  Planes affine(const Planes& planes, const Affine& map);

  Planes channels(const Planes& planes, std::int64_t first, std::int64_t count);
  Planes reverse_channels(const Planes& planes);
  Planes join_channels(const Planes& first, const Planes& second);
  /// Repeats single channels and pixels.
  Planes expand(const Planes& planes, std::int64_t channels, Size size);

  /// `before` pixels go at the left and the top, and the rest at the other two sides.
  Planes pad(const Planes& planes, std::int64_t before, Size size, const std::string& mode);
  Planes crop(const Planes& planes, Size corner, Size size);
  Planes resize(const Planes& planes, Size size, Interpolation interpolation);

 private:
  std::string fresh_name(const std::string& kind);
  std::string constant(const Tensor& tensor);
  std::string transpose(const std::string& value, std::vector<std::int64_t> order);

  Graph& graph_;
  int names_given_ = 0;
};

}  // namespace impasto
