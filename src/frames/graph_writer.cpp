#include "frames/graph_writer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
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

std::string GraphWriter::slice(const std::string& value, std::int64_t axis, std::int64_t first,
                               std::int64_t count) {
  return node("Slice", {value, integers({first}), integers({first + count}), integers({axis})});
}

std::string GraphWriter::concat(std::vector<std::string> values, std::int64_t axis) {
  return values.size() == 1 ? values[0] : node("Concat", std::move(values), {{"axis", axis}});
}

Planes GraphWriter::from_port(const Port& port) {
  std::string value = port.name;
  if (port.time_axis) {
    value = node("Squeeze", {slice(value, *port.time_axis, port.frames / 2, 1), integers({*port.time_axis})});
  } else if (port.frames > 1) {
    value = slice(value, port.channel_axis(), port.frames / 2 * port.channels, port.channels);
  }
  if (!port.has_batch) value = node("Unsqueeze", {value, integers({0})});
  if (port.channels_last) value = transpose(value, {0, 3, 1, 2});
  return {cast(value, port.type, DataType::Float32), port.channels, port.size};
}

std::string GraphWriter::to_port(const Planes& planes, const Port& port) {
  std::string value = planes.name;
  if (!is_float(port.type)) value = node("Round", {value});
  if (port.type == DataType::UInt8 || port.type == DataType::UInt16) {
    value = node("Clip", {value, number(0), number(port.type == DataType::UInt8 ? 255 : 65535)});
  }
  value = cast(value, DataType::Float32, port.type);
  if (port.channels_last) value = transpose(value, {0, 2, 3, 1});
  return port.has_batch ? value : node("Squeeze", {value, integers({0})});
}

std::string GraphWriter::to_port(std::span<const Planes> frames, const Port& port) {
  std::vector<std::string> values;
  for (const Planes& frame : frames) {
    const std::string value = to_port(frame, port);
    values.push_back(port.time_axis ? node("Unsqueeze", {value, integers({*port.time_axis})}) : value);
  }
  return concat(std::move(values), port.time_axis.value_or(port.channel_axis()));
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

Planes GraphWriter::mix(const Planes& planes, std::span<const double> weights) {
  if (planes.channels == 1) return planes;
  Planes sum = affine(channels(planes, 0, 1), weights[0]);
  for (std::int64_t c = 1; c < planes.channels; ++c)
    sum = apply("Add", sum, {affine(channels(planes, c, 1), weights[c]).name});
  return sum;
}

Planes GraphWriter::flat(double value, Size size) { return expand({number(value)}, 1, size); }

Planes GraphWriter::channels(const Planes& planes, std::int64_t first, std::int64_t count) {
  if (count == planes.channels) return planes;
  return {slice(planes.name, 1, first, count), count, planes.size};
}

Planes GraphWriter::reverse(const Planes& planes, std::int64_t axis) {
  constexpr std::int64_t kBeforeAll = std::numeric_limits<std::int64_t>::min();
  return apply("Slice", planes, {integers({-1}), integers({kBeforeAll}), integers({axis}), integers({-1})});
}

Planes GraphWriter::reverse_channels(const Planes& planes) {
  return planes.channels == 1 ? planes : reverse(planes, 1);
}

Planes GraphWriter::turn(const Planes& planes, int quarters) {
  const auto transposed = [&](const Planes& from) {
    return Planes{transpose(from.name, {0, 1, 3, 2}), from.channels, {from.size.height, from.size.width}};
  };
  switch (modulo(quarters, 4)) {
    case 1: return transposed(reverse(planes, 2));
    case 2: return reverse(reverse(planes, 2), 3);
    case 3: return transposed(reverse(planes, 3));
    default: return planes;
  }
}

Planes GraphWriter::join_channels(const Planes& first, const Planes& second) {
  return {concat({first.name, second.name}, 1), first.channels + second.channels, first.size};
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
  Attributes attributes = {{"antialias", std::int64_t{interpolation != Interpolation::Sampled}},
                           {"mode", std::string("linear")}};
  if (interpolation == Interpolation::Cubic) {
    attributes["mode"] = std::string("cubic");
    attributes["cubic_coeff_a"] = -0.5F;
  }
  const std::string sizes = integers({1, planes.channels, size.height, size.width});
  return {node("Resize", {planes.name, "", "", sizes}, std::move(attributes)), planes.channels, size};
}

}  // namespace impasto
