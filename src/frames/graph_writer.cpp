#include "frames/graph_writer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"
#include "base/fail.h"
#include "graph/onnx_types.h"

namespace impasto {
namespace {

constexpr int kOpset = 19;

}  // namespace

Affine Affine::inverse() const {
  Affine result = *this;
  for (std::size_t c = 0; c < gain.size(); ++c) {
    result.gain[c] = 1 / gain[c];
    result.offset[c] = -offset[c] / gain[c];
  }
  return result;
}

std::string GraphWriter::fresh_name(const std::string& kind) {
  return fmt::format("impasto.frames/{}{}", kind, names_given_++);
}

std::string GraphWriter::node(const std::string& op, std::vector<std::string> inputs, Attributes attributes) {
  std::string name = fresh_name(op);
  graph_.nodes.push_back({op, std::move(inputs), {name}, std::move(attributes), kOpset, name});
  return name;
}

void GraphWriter::alias(const std::string& value, const std::string& name) {
  node("Identity", {value});
  graph_.nodes.back().outputs = {name};
}

std::string GraphWriter::constant(const Tensor& tensor) {
  return graph_.constants.emplace(fresh_name("constant"), tensor).first->first;
}

std::string GraphWriter::floats(const Shape& shape, std::span<const double> values) {
  return constant(Tensor::floats(shape, {values.begin(), values.end()}));
}

std::string GraphWriter::integers(const std::vector<std::int64_t>& values) {
  return constant(Tensor::integers(values));
}

std::string GraphWriter::cast(const std::string& value, DataType from, DataType to) {
  return from == to ? value : node("Cast", {value}, {{"to", to_onnx_type(to)}});
}

std::string GraphWriter::transpose(const std::string& value, std::vector<std::int64_t> order) {
  return node("Transpose", {value}, {{"perm", std::move(order)}});
}

Planes GraphWriter::from_port(const Port& port) {
  std::string value = port.has_batch ? port.name : node("Unsqueeze", {port.name, integers({0})});
  if (port.channels_last) value = transpose(value, {0, 3, 1, 2});
  return {cast(value, port.type, DataType::Float32), port.channels, port.size};
}

std::string GraphWriter::to_port(const Planes& planes, const Port& port) {
  std::string value = planes.name;
  if (!is_real(port.type)) value = node("Round", {value});
  if (port.type == DataType::UInt8 || port.type == DataType::UInt16) {
    value = node("Clip", {value, number(0), number(port.type == DataType::UInt8 ? 255 : 65535)});
  }
  value = cast(value, DataType::Float32, port.type);
  if (port.channels_last) value = transpose(value, {0, 2, 3, 1});
  return port.has_batch ? value : node("Squeeze", {value, integers({0})});
}

Planes GraphWriter::apply(const std::string& op, const Planes& first, std::vector<std::string> others) {
  others.insert(others.begin(), first.name);
  return {node(op, std::move(others)), first.channels, first.size};
}

Planes GraphWriter::affine(const Planes& planes, const Affine& map) {
  const auto step = [&](const char* op, const Planes& from, const std::vector<double>& values,
                        double neutral) {
    if (std::ranges::count(values, values.front()) != std::ssize(values)) {
      return apply(op, from, {floats({1, from.channels, 1, 1}, values)});
    }
    return values.front() == neutral ? from : apply(op, from, {number(values.front())});
  };
  return step("Add", step("Mul", planes, map.gain, 1), map.offset, 0);
}

Planes GraphWriter::channels(const Planes& planes, std::int64_t first, std::int64_t count) {
  if (count == planes.channels) return planes;
  return {node("Slice", {planes.name, integers({first}), integers({first + count}), integers({1})}), count,
          planes.size};
}

Planes GraphWriter::reverse_channels(const Planes& planes) {
  if (planes.channels == 1) return planes;
  constexpr std::int64_t kBeforeAll = std::numeric_limits<std::int64_t>::min();
  return apply("Slice", planes, {integers({-1}), integers({kBeforeAll}), integers({1}), integers({-1})});
}

Planes GraphWriter::join_channels(const Planes& first, const Planes& second) {
  return {node("Concat", {first.name, second.name}, {{"axis", std::int64_t{1}}}),
          first.channels + second.channels, first.size};
}

Planes GraphWriter::expand(const Planes& planes, std::int64_t channels, Size size) {
  if (channels == planes.channels && size == planes.size) return planes;
  return {node("Expand", {planes.name, integers({1, channels, size.height, size.width})}), channels, size};
}

Planes GraphWriter::pad(const Planes& planes, std::int64_t before, Size size, const std::string& mode) {
  if (size == planes.size) return planes;
  const std::int64_t below = size.height - planes.size.height - before;
  const std::int64_t right = size.width - planes.size.width - before;
  return {node("Pad", {planes.name, integers({0, 0, before, before, 0, 0, below, right})}, {{"mode", mode}}),
          planes.channels, size};
}

Planes GraphWriter::crop(const Planes& planes, Size corner, Size size) {
  if (size == planes.size) return planes;
  const std::string starts = integers({corner.height, corner.width});
  const std::string ends = integers({corner.height + size.height, corner.width + size.width});
  return {node("Slice", {planes.name, starts, ends, integers({2, 3})}), planes.channels, size};
}

Planes GraphWriter::resize(const Planes& planes, Size size, Interpolation interpolation) {
  if (size == planes.size) return planes;
  Attributes attributes = {{"antialias", std::int64_t{1}}, {"mode", std::string("linear")}};
  if (interpolation == Interpolation::Cubic) {
    attributes["mode"] = std::string("cubic");
    attributes["cubic_coeff_a"] = -0.5F;
  }
  const std::string sizes = integers({1, planes.channels, size.height, size.width});
  return {node("Resize", {planes.name, "", "", sizes}, std::move(attributes)), planes.channels, size};
}

}  // namespace impasto
