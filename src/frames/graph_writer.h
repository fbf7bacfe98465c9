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

/// `value * gain + offset`, with one of each for every channel or for all.
struct Affine {
  std::vector<double> gain;
  std::vector<double> offset;

  Affine inverse() const;
};

/// Colours and alpha are "levels": floats with white at this, whatever the depth of the pixels.
constexpr double kWhite = 255;

/// A picture in levels.
struct Layers {
  Planes colour;  ///< Grey, or RGB.
  std::optional<Planes> alpha;
};

enum class Interpolation : std::uint8_t {
  Linear,
  Cubic,
  Sampled,  ///< Bilinear at the centres of the new pixels, however few those are, as a GPU samples.
};

/// A request that would change nothing adds no node, so that the common case stays small enough to fuse.
class GraphWriter {
 public:
  using Attributes = decltype(Node::attributes);

  explicit GraphWriter(Graph& graph) : graph_(graph) {}

  /// Gives the name of the node's one output.
  std::string node(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {});
  void input(const Port& port) { graph_.inputs.push_back({port.name, port.type, port.shape(port.size)}); }
  void output(const std::string& value, DataType type) { graph_.outputs.push_back({value, type, {}, false}); }
  /// Makes `value` known as `name` too.
  void alias(const std::string& value, const std::string& name);
  std::string constant(const Tensor& tensor);
  std::string floats(const Shape& shape, std::span<const double> values);
  std::string number(double value) { return floats({}, {&value, 1}); }
  std::string integers(const std::vector<std::int64_t>& values);
  std::string cast(const std::string& value, DataType from, DataType to);
  std::string transpose(const std::string& value, std::vector<std::int64_t> order);
  std::string slice(const std::string& value, std::int64_t axis, std::int64_t first, std::int64_t count);
  std::string concat(std::vector<std::string> values, std::int64_t axis);

  /// From a value of the port's type and layout, at the port's size. Of several frames, the middle one.
  Planes from_port(const Port& port);
  /// To the port's type and layout. Integers are rounded and clamped.
  std::string to_port(const Planes& planes, const Port& port);
  /// Likewise, with one picture for each of the port's frames.
  std::string to_port(std::span<const Planes> frames, const Port& port);

  /// An element-wise operator, whose other inputs broadcast to the shape of `first`.
  Planes apply(const std::string& op, const Planes& first, std::vector<std::string> others = {});
  Planes affine(const Planes& planes, const Affine& map);
  Planes affine(const Planes& planes, double gain, double offset = 0) {
    return affine(planes, {{gain}, {offset}});
  }
  Planes clamp(const Planes& planes, double low, double high) {
    return apply("Clip", planes, {number(low), number(high)});
  }
  /// The weighted sum of the channels.
  Planes mix(const Planes& planes, std::span<const double> weights);
  /// One channel of one value.
  Planes flat(double value, Size size);

  Planes channels(const Planes& planes, std::int64_t first, std::int64_t count);
  Planes reverse_channels(const Planes& planes);
  Planes join_channels(const Planes& first, const Planes& second);
  /// Repeats single channels and pixels.
  Planes expand(const Planes& planes, std::int64_t channels, Size size);

  /// `before` pixels go at the left and the top, and the rest at the other two sides.
  Planes pad(const Planes& planes, std::int64_t before, Size size, const std::string& mode);
  Planes crop(const Planes& planes, Size corner, Size size);
  Planes resize(const Planes& planes, Size size, Interpolation interpolation);
  /// Clockwise.
  Planes turn(const Planes& planes, int quarters);
  Planes reverse_rows(const Planes& planes) { return reverse(planes, 2); }

 private:
  std::string fresh_name(const std::string& kind);
  Planes reverse(const Planes& planes, std::int64_t axis);

  Graph& graph_;
  int names_given_ = 0;
};

}  // namespace impasto
