#include "frames/port.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace impasto {
namespace {

/// Reads a shape of rank 3 or 4 in one of the two layouts.
Port port_of(const TensorInfo& tensor, bool channels_last) {
  const Shape& shape = tensor.shape;
  Port port{tensor.name, tensor.type, shape.size() == 4, channels_last};
  port.channels = shape[shape.size() - (channels_last ? 1 : 3)];
  port.size = port.size_in(shape);
  return port;
}

bool has_picture_rank(const Shape& shape) { return shape.size() == 3 || shape.size() == 4; }

double aspect(Size size) {
  return std::log2(static_cast<double>(size.width) / static_cast<double>(size.height));
}

}  // namespace

Shape Port::shape(Size picture) const {
  Shape result = {picture.height, picture.width};
  result.insert(channels_last ? result.end() : result.begin(), channels);
  if (has_batch) result.insert(result.begin(), 1);
  return result;
}

Size Port::size_in(const Shape& shape) const {
  const std::size_t columns = shape.size() - (channels_last ? 2 : 1);
  return {shape[columns], shape[columns - 1]};
}

std::string Port::layout() const {
  return std::string(has_batch ? "N" : "") + (channels_last ? "HWC" : "CHW");
}

std::vector<Port> input_ports(const TensorInfo& input) {
  const TensorInfo declared =
      input.has_shape ? input : TensorInfo{input.name, input.type, Shape(4, TensorInfo::kAnySize)};
  if (!has_picture_rank(declared.shape)) return {};

  std::vector<Port> stated;
  std::vector<Port> guessed;
  for (const std::int64_t channels : {3, 1, 4}) {
    for (const bool channels_last : {false, true}) {
      Port port = port_of(declared, channels_last);
      if (port.size.width == 1 || port.size.height == 1) continue;
      const std::int64_t extent = std::exchange(port.channels, channels);
      if (extent == channels) stated.push_back(port);
      if (extent == TensorInfo::kAnySize) guessed.push_back(port);
    }
  }
  return stated.empty() ? guessed : stated;
}

std::optional<Port> output_port(const TensorInfo& output, Size size) {
  const Shape& shape = output.shape;
  if (!has_picture_rank(shape) || (shape.size() == 4 && shape[0] != 1) || std::ranges::count(shape, 0) > 0)
    return {};

  // A map of many classes can have more channels than columns, so the proportions decide before the count.
  const auto doubt = [&](const Port& port) {
    return std::pair(std::abs(aspect(port.size) - aspect(size)), port.channels);
  };
  Port port = std::ranges::min(port_of(output, false), port_of(output, true), {}, doubt);
  if (doubt(port).first > 1 || port.size == Size{1, 1}) return {};
  return port;
}

}  // namespace impasto
