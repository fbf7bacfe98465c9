#include "formats/architectures/value.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace impasto::architectures {
namespace {

Value broadcast(const char* op, const Value& a, const Value& b) {
  return a.apply(op, {b}).with_channels(std::max(a.channels(), b.channels()));
}

}  // namespace

Value Value::apply(const std::string& op, std::vector<GraphValue> others, Attributes attributes,
                   const std::string& name) const {
  others.insert(others.begin(), value_);
  return {*graph_, graph_->node(op, others, std::move(attributes), name), channels_};
}

Value Value::number(double number) const {
  return value_.type == DataType::Int64 ? integers({std::llround(number)})
                                        : Value(*graph_, graph_->number(number));
}

Value Value::silu() const { return *this * sigmoid(); }

Value Value::gelu() const { return *this * ((*this / std::numbers::sqrt2).apply("Erf") + 1) * 0.5; }

Value Value::mish() const { return *this * apply("Softplus").apply("Tanh"); }

Value Value::permute(std::vector<std::int64_t> order) const {
  return {*graph_, graph_->transpose(value_, std::move(order)), channels_};
}

Value Value::narrow(std::int64_t axis, std::int64_t first, std::int64_t count) const {
  return {*graph_, graph_->slice(value_, axis, first, count), count};
}

std::vector<Value> Value::chunk(std::int64_t count, std::int64_t axis) const {
  if (channels_ % count != 0) fail("{} channels do not split into {} parts", channels_, count);
  const std::int64_t each = channels_ / count;
  std::vector<Value> parts;
  parts.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) parts.push_back(narrow(axis, i * each, each));
  return parts;
}

Value Value::arange(std::int64_t step) const {
  const auto scalar = [](const Value& value) { return value.apply("Squeeze"); };
  return scalar(integers({0})).apply("Range", {scalar(*this), scalar(integers({step}))});
}

Extents Value::size() const {
  const auto extent = [&](std::int64_t axis) {
    return apply("Shape", {}, {{"start", axis}, {"end", axis + 1}}).with_channels(0);
  };
  return {extent(2), extent(3)};
}

Value Value::pixel_shuffle(std::int64_t factor) const {
  if (factor == 1) return *this;
  return apply("DepthToSpace", {}, {{"blocksize", factor}, {"mode", std::string("CRD")}})
      .with_channels(channels_ / (factor * factor));
}

// ONNX's SpaceToDepth has another order of channels.
Value Value::pixel_unshuffle(std::int64_t factor) const {
  if (factor == 1) return *this;
  const auto [height, width] = size();
  const Value side = integers({factor});
  const Value rows = height / side;
  const Value columns = width / side;
  return reshape(concat({integers({0, 0}), rows, side, columns, side}, 0))
      .permute({0, 1, 3, 5, 2, 4})
      .reshape(concat({integers({0, -1}), rows, columns}, 0))
      .with_channels(channels_ * factor * factor);
}

Value Value::upsample_nearest(std::int64_t factor) const {
  if (factor == 1) return *this;
  const auto scale = static_cast<float>(factor);
  return apply("Resize", {{}, graph_->constant(Tensor::floats({4}, {1, 1, scale, scale}))},
               {{"mode", std::string("nearest")},
                {"coordinate_transformation_mode", std::string("asymmetric")},
                {"nearest_mode", std::string("floor")}});
}

Value Value::pad_to_multiple(std::int64_t multiple, const std::string& mode, std::int64_t margin) const {
  if (multiple == 1 && margin == 0) return *this;
  const auto [height, width] = size();
  const Value after = shortfall(concat({height, width}, 0), multiple) + integers({margin});
  return apply("Pad", {concat({integers({0, 0, margin, margin, 0, 0}), after}, 0)}, {{"mode", mode}});
}

Value Value::crop(const Extents& size, std::int64_t axis) const {
  return apply("Slice", {integers({0, 0}), concat({size.height, size.width}, 0), integers({axis, axis + 1})});
}

Value Value::trim(std::int64_t margin) const {
  return apply("Slice", {integers({margin, margin}), integers({-margin, -margin}), integers({2, 3})});
}

Value operator+(const Value& a, const Value& b) { return broadcast("Add", a, b); }
Value operator-(const Value& a, const Value& b) { return broadcast("Sub", a, b); }
Value operator*(const Value& a, const Value& b) { return broadcast("Mul", a, b); }
Value operator/(const Value& a, const Value& b) { return broadcast("Div", a, b); }

Extents operator*(const Extents& size, std::int64_t factor) {
  const Value scale = size.height.integers({factor});
  return {size.height * scale, size.width * scale};
}

Value concat(const std::vector<Value>& parts, std::int64_t axis) {
  std::int64_t channels = 0;
  for (const Value& part : parts) channels += part.channels();
  GraphBuilder& graph = parts.front().graph();
  return {graph, graph.concat({parts.begin(), parts.end()}, axis), channels};
}

Value shortfall(const Value& size, std::int64_t multiple) {
  return size.apply("Neg").apply("Mod", {size.integers({multiple})});
}

std::int64_t shuffle_factor(std::int64_t channels, std::int64_t colours) {
  const std::int64_t factor =
      std::llround(std::sqrt(static_cast<double>(channels) / static_cast<double>(colours)));
  if (factor * factor * colours != channels)
    fail("no pixel shuffle turns {} channels into {}", channels, colours);
  return factor;
}

}  // namespace impasto::architectures
