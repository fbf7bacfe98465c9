#include "frames/image/image_builder.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/elements.h"

namespace impasto {

Affine Affine::inverse() const {
  Affine result = *this;
  for (std::size_t c = 0; c < gain.size(); ++c) {
    result.gain[c] = 1 / gain[c];
    result.offset[c] = -offset[c] / gain[c];
  }
  return result;
}

ImageValue ImageBuilder::from_port(GraphValue value, const ImagePort& port) {
  if (port.time_axis) {
    value = node("Squeeze", {slice(value, *port.time_axis, port.frames / 2, 1), integers({*port.time_axis})});
  } else if (port.frames > 1) {
    value = slice(value, port.channel_axis(), port.frames / 2 * port.channels, port.channels);
  }
  if (!port.has_batch) value = node("Unsqueeze", {value, integers({0})});
  if (port.channels_last) value = transpose(value, {0, 3, 1, 2});
  return {cast(value, DataType::Float32), port.channels, port.size};
}

GraphValue ImageBuilder::to_port(const ImageValue& image, const ImagePort& port) {
  GraphValue value = image;
  if (!is_float(port.type)) value = node("Round", {value});
  if (port.type == DataType::UInt8 || port.type == DataType::UInt16) {
    value = node("Clip", {value, number(0), number(port.type == DataType::UInt8 ? 255 : 65535)});
  }
  value = cast(value, port.type);
  if (port.channels_last) value = transpose(value, {0, 2, 3, 1});
  return port.has_batch ? value : node("Squeeze", {value, integers({0})});
}

GraphValue ImageBuilder::to_port(std::span<const ImageValue> frames, const ImagePort& port) {
  std::vector<GraphValue> values;
  for (const ImageValue& frame : frames) {
    const GraphValue value = to_port(frame, port);
    values.push_back(port.time_axis ? node("Unsqueeze", {value, integers({*port.time_axis})}) : value);
  }
  return concat(values, port.time_axis.value_or(port.channel_axis()));
}

ImageValue ImageBuilder::apply(const std::string& op, const ImageValue& first, std::vector<GraphValue> others,
                               NodeAttributes attributes) {
  others.insert(others.begin(), first);
  return {node(op, others, std::move(attributes)), first.channels, first.size};
}

ImageValue ImageBuilder::affine(const ImageValue& image, const Affine& map) {
  const auto step = [&](const char* op, const ImageValue& from, const std::vector<double>& values,
                        double neutral) {
    if (std::ranges::count(values, values.front()) != std::ssize(values)) {
      return apply(op, from, {floats({1, from.channels, 1, 1}, values)});
    }
    return values.front() == neutral ? from : apply(op, from, {number(values.front())});
  };
  return step("Add", step("Mul", image, map.gain, 1), map.offset, 0);
}

ImageValue ImageBuilder::mix(const ImageValue& image, std::span<const double> weights) {
  if (image.channels == 1) return image;
  ImageValue sum = affine(channels(image, 0, 1), weights[0]);
  for (std::int64_t c = 1; c < image.channels; ++c)
    sum = apply("Add", sum, {affine(channels(image, c, 1), weights[c])});
  return sum;
}

ImageValue ImageBuilder::filled(double value, Size size) { return expand({number(value)}, 1, size); }

ImageValue ImageBuilder::channels(const ImageValue& image, std::int64_t first, std::int64_t count) {
  if (count == image.channels) return image;
  return {slice(image, 1, first, count), count, image.size};
}

ImageValue ImageBuilder::reverse(const ImageValue& image, std::int64_t axis) {
  constexpr std::int64_t kBeforeAll = std::numeric_limits<std::int64_t>::min();
  return apply("Slice", image, {integers({-1}), integers({kBeforeAll}), integers({axis}), integers({-1})});
}

ImageValue ImageBuilder::reverse_channels(const ImageValue& image) {
  return image.channels == 1 ? image : reverse(image, 1);
}

ImageValue ImageBuilder::rotate(const ImageValue& image, int quarters) {
  const auto transposed = [&](const ImageValue& from) {
    return ImageValue{transpose(from, {0, 1, 3, 2}), from.channels, {from.size.height, from.size.width}};
  };
  switch (modulo(quarters, 4)) {
    case 1: return transposed(reverse(image, 2));
    case 2: return reverse(reverse(image, 2), 3);
    case 3: return transposed(reverse(image, 3));
    default: return image;
  }
}

ImageValue ImageBuilder::join_channels(const ImageValue& first, const ImageValue& second) {
  return {concat({first, second}, 1), first.channels + second.channels, first.size};
}

ImageValue ImageBuilder::expand(const ImageValue& image, std::int64_t channels, Size size) {
  if (channels == image.channels && size == image.size) return image;
  return {node("Expand", {image, integers({1, channels, size.height, size.width})}), channels, size};
}

ImageValue ImageBuilder::pad(const ImageValue& image, std::int64_t before, Size size,
                             const std::string& mode) {
  if (size == image.size) return image;
  const std::int64_t below = size.height - image.size.height - before;
  const std::int64_t right = size.width - image.size.width - before;
  return {node("Pad", {image, integers({0, 0, before, before, 0, 0, below, right})}, {{"mode", mode}}),
          image.channels, size};
}

ImageValue ImageBuilder::crop(const ImageValue& image, Size corner, Size size) {
  if (size == image.size) return image;
  const GraphValue starts = integers({corner.height, corner.width});
  const GraphValue ends = integers({corner.height + size.height, corner.width + size.width});
  return {node("Slice", {image, starts, ends, integers({2, 3})}), image.channels, size};
}

ImageValue ImageBuilder::resize(const ImageValue& image, Size size, Interpolation interpolation) {
  if (size == image.size) return image;
  NodeAttributes attributes = {{"antialias", std::int64_t{interpolation != Interpolation::Sampled}},
                               {"mode", std::string("linear")}};
  if (interpolation == Interpolation::Cubic) {
    attributes["mode"] = std::string("cubic");
    attributes["cubic_coeff_a"] = -0.5F;
  }
  const GraphValue sizes = integers({1, image.channels, size.height, size.width});
  return {node("Resize", {image, {}, {}, sizes}, std::move(attributes)), image.channels, size};
}

}  // namespace impasto
