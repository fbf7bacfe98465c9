// The tensors of a network that is being built, with the operations that PyTorch's tensors have. An
// architecture's file thus reads like the forward pass of its paper.
#pragma once

#include <string>
#include <vector>

#include "graph/graph_builder.h"

namespace impasto::architectures {

/// This is the opset that most other engines take, for the files that `impasto convert` writes.
constexpr int kOpset = 17;

struct Extents;

/// A feature map, which is NCHW, or tokens, whose channels are last. A size that depends on the picture is a
/// value too: one int64 in a tensor of rank 1.
class Value {
 public:
  using Attributes = GraphBuilder::NodeAttributes;

  Value(GraphBuilder& graph, GraphValue value, std::int64_t channels = 0)
      : graph_(&graph), value_(std::move(value)), channels_(channels) {}

  operator const GraphValue&() const { return value_; }
  GraphBuilder& graph() const { return *graph_; }
  std::int64_t channels() const { return channels_; }
  Value with_channels(std::int64_t channels) const { return {*graph_, value_, channels}; }

  /// Adds an ONNX node whose first input is this value, and whose result has as many channels.
  Value apply(const std::string& op, std::vector<GraphValue> others = {}, Attributes attributes = {},
              const std::string& name = {}) const;
  /// Returns a constant of this value's type.
  Value number(double number) const;
  Value integers(const std::vector<std::int64_t>& values) const {
    return {*graph_, graph_->integers(values)};
  }

  Value relu() const { return apply("Relu"); }
  Value leaky_relu(float slope) const { return apply("LeakyRelu", {}, {{"alpha", slope}}); }
  Value sigmoid() const { return apply("Sigmoid"); }
  Value silu() const;
  Value gelu() const;
  Value mish() const;

  /// An extent of 0 keeps the input's, and one of -1 takes the rest.
  Value reshape(const std::vector<std::int64_t>& shape) const { return reshape(integers(shape)); }
  Value reshape(const Value& shape) const { return apply("Reshape", {shape}); }
  Value permute(std::vector<std::int64_t> order) const;
  Value channels_last() const { return permute({0, 2, 3, 1}); }
  Value channels_first() const { return permute({0, 3, 1, 2}); }
  Value unsqueeze(const std::vector<std::int64_t>& axes) const {
    return apply("Unsqueeze", {integers(axes)});
  }
  /// These two split the channels, which lie along `axis`.
  Value narrow(std::int64_t axis, std::int64_t first, std::int64_t count) const;
  std::vector<Value> chunk(std::int64_t count, std::int64_t axis) const;
  /// Returns the numbers from 0 to below this size, in steps of `step`.
  Value arange(std::int64_t step = 1) const;

  // The functions below are for feature maps.
  Extents size() const;
  Value global_average() const { return apply("GlobalAveragePool"); }
  Value pixel_shuffle(std::int64_t factor) const;
  Value pixel_unshuffle(std::int64_t factor) const;
  Value upsample_nearest(std::int64_t factor) const;
  /// Adds `margin` pixels on all sides, and on the right and below as many more as bring the size without
  /// margins to a multiple. `mode` is that of ONNX's `Pad`.
  Value pad_to_multiple(std::int64_t multiple, const std::string& mode, std::int64_t margin = 0) const;
  /// Keeps the top left corner. The rows lie along `axis`, and the columns along the next.
  Value crop(const Extents& size, std::int64_t axis = 2) const;
  /// Removes `margin` pixels from all sides.
  Value trim(std::int64_t margin) const;

 private:
  GraphBuilder* graph_;
  GraphValue value_;
  std::int64_t channels_;
};

struct Extents {
  Value height;
  Value width;
};

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
inline Value operator+(const Value& a, double b) { return a + a.number(b); }
inline Value operator-(const Value& a, double b) { return a - a.number(b); }
inline Value operator*(const Value& a, double b) { return a * a.number(b); }
inline Value operator/(const Value& a, double b) { return a / a.number(b); }
Extents operator*(const Extents& size, std::int64_t factor);

/// The result has the channels of all parts.
Value concat(const std::vector<Value>& parts, std::int64_t axis);
/// Returns how much a size lacks of the next multiple.
Value shortfall(const Value& size, std::int64_t multiple);
/// Returns the factor by which a pixel shuffle turns `channels` into `colours`. Throws if there is none.
std::int64_t shuffle_factor(std::int64_t channels, std::int64_t colours);

}  // namespace impasto::architectures
