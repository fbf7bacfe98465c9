#include "frames/signature/port.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/shape.h"

namespace impasto {
namespace {

constexpr std::int64_t kMaxFrames = 32;

/// Interprets a shape of rank 3 or 4 as channels-first or channels-last.
ImagePort port_of(const TensorInfo& tensor, bool channels_last) {
  const Shape& shape = tensor.shape;
  ImagePort port{tensor.name, tensor.type, shape.size() == 4, channels_last};
  port.channels = shape[shape.size() - (channels_last ? 1 : 3)];
  port.size = port.size_in(shape);
  return port;
}

/// Interprets a shape of rank 5 as a video clip with the given time axis.
ImagePort clip_port(TensorInfo tensor, std::int64_t time_axis, bool channels_last) {
  const std::int64_t frames = tensor.shape[time_axis];
  tensor.shape.erase(tensor.shape.begin() + time_axis);
  ImagePort port = port_of(tensor, channels_last);
  port.frames = frames;
  port.time_axis = time_axis;
  return port;
}

std::vector<ImagePort> clip_ports(const TensorInfo& tensor) {
  constexpr std::int64_t kDefaultFrames = 5;
  std::vector<ImagePort> ports;
  for (const std::int64_t channels : {3, 1}) {
    for (ImagePort port :
         {clip_port(tensor, 1, false), clip_port(tensor, 2, false), clip_port(tensor, 1, true)}) {
      if (port.frames == TensorInfo::kAnySize) port.frames = kDefaultFrames;
      if (port.channels == channels && port.frames >= 1 && port.frames <= kMaxFrames) ports.push_back(port);
    }
  }
  return ports;
}

bool has_picture_rank(const Shape& shape) { return shape.size() == 3 || shape.size() == 4; }

TensorInfo with_picture_rank(const TensorInfo& input) {
  return input.has_shape ? input : TensorInfo{input.name, input.type, Shape(4, TensorInfo::kAnySize)};
}

double aspect(Size size) {
  return std::log2(static_cast<double>(size.width) / static_cast<double>(size.height));
}

}  // namespace

Shape ImagePort::shape(Size picture) const {
  Shape result = {picture.height, picture.width};
  result.insert(channels_last ? result.end() : result.begin(), time_axis ? channels : channels * frames);
  if (has_batch) result.insert(result.begin(), 1);
  if (time_axis) result.insert(result.begin() + *time_axis, frames);
  return result;
}

Size ImagePort::size_in(const Shape& shape) const {
  const std::size_t columns = shape.size() - (channels_last ? 2 : 1);
  return {shape[columns], shape[columns - 1]};
}

std::string ImagePort::layout() const {
  std::string letters = std::string(has_batch ? "N" : "") + (channels_last ? "HWC" : "CHW");
  return time_axis ? letters.insert(*time_axis, "T") : letters;
}

std::vector<ImagePort> input_ports(const TensorInfo& input) {
  const TensorInfo declared = with_picture_rank(input);
  if (!has_picture_rank(declared.shape)) return {};

  std::vector<ImagePort> declared_ports;
  std::vector<ImagePort> guessed_ports;
  for (const std::int64_t channels : {3, 1, 4}) {
    for (const bool channels_last : {false, true}) {
      ImagePort port = port_of(declared, channels_last);
      if (port.size.width == 1 || port.size.height == 1) continue;
      const std::int64_t extent = std::exchange(port.channels, channels);
      if (extent == channels) declared_ports.push_back(port);
      if (extent == TensorInfo::kAnySize) guessed_ports.push_back(port);
    }
  }
  return declared_ports.empty() ? guessed_ports : declared_ports;
}

std::vector<ImagePort> multi_frame_ports(const TensorInfo& input) {
  if (input.shape.size() == 5) return clip_ports(input);
  std::vector<ImagePort> ports;
  for (const bool channels_last : {false, true}) {
    if (input.shape.size() != 4) break;
    constexpr std::int64_t kMaxStacked = 9;
    ImagePort port = port_of(input, channels_last);
    const std::int64_t colours = port.channels % 3 == 0 ? 3 : 1;
    port.frames = std::exchange(port.channels, colours) / colours;
    if (port.frames > 1 && port.frames <= kMaxStacked && port.size.width != 1) ports.push_back(port);
  }
  return ports;
}

std::vector<ImagePort> ports_with_spare_channels(const TensorInfo& input, std::int64_t last) {
  const TensorInfo declared = with_picture_rank(input);
  if (!has_picture_rank(declared.shape)) return {};
  const ImagePort planar = port_of(declared, false);
  const ImagePort packed = port_of(declared, true);
  // Of the two axes that could hold the channels, choose the shorter, and prefer a static axis to a dynamic
  // one.
  const auto cost = [](const ImagePort& port) {
    return port.channels < 0 ? kMaxInputChannels + 1 : port.channels;
  };
  ImagePort port = std::ranges::min(planar, packed, {}, cost);
  if (port.channels == TensorInfo::kAnySize) port.channels = last;
  if (port.channels < last || port.channels > kMaxInputChannels || port.size.width == 1 ||
      port.size.height == 1)
    return {};
  return {port};
}

std::string describe_tensors(std::span<const TensorInfo> tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors)
    text += fmt::format("{}'{}' {}", text.empty() ? "" : ", ", tensor.name, to_string(tensor.shape));
  return text;
}

std::optional<ImagePort> output_port(const TensorInfo& output, const ImagePort& input, Size size) {
  const Shape& shape = output.shape;
  if (shape.size() == 5) {
    const std::vector<ImagePort> ports = clip_ports(output);
    if (ports.empty() || shape[0] != 1) return {};
    return std::ranges::max(ports, {},
                            [&](const ImagePort& port) { return port.layout() == input.layout(); });
  }
  if (!has_picture_rank(shape) || (shape.size() == 4 && shape[0] != 1) || std::ranges::count(shape, 0) > 0)
    return {};

  // A segmentation map can have more channels than columns, so the aspect ratio decides first, and the
  // channel count only breaks ties.
  const auto cost = [&](const ImagePort& port) {
    return std::pair(std::abs(aspect(port.size) - aspect(size)), port.channels);
  };
  ImagePort port = std::ranges::min(port_of(output, false), port_of(output, true), {}, cost);
  if (cost(port).first > 1 || port.size == Size{1, 1}) return {};
  if (input.frames > 1 && port.channels == input.frames * input.channels) {
    port.frames = input.frames;
    port.channels = input.channels;
  }
  return port;
}

}  // namespace impasto
