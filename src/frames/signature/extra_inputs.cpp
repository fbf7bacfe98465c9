#include "frames/signature/extra_inputs.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/fail.h"
#include "base/shape.h"
#include "frames/texture.h"

namespace impasto {
namespace {

Shape smallest_shape(const TensorInfo& input) {
  Shape shape = input.shape;
  std::ranges::replace(shape, TensorInfo::kAnySize, 1);
  return shape;
}

/// Returns a tensor of the given type and shape, filled by repeating the elements of `values`.
Tensor repeated(const Tensor& values, DataType type, const Shape& shape) {
  const Tensor pattern = values.converted(type);
  Tensor result(type, shape);
  for (std::size_t at = 0; at < result.bytes().size(); at += pattern.bytes().size()) {
    std::memcpy(&result.bytes()[at], pattern.bytes().data(), pattern.bytes().size());
  }
  return result;
}

/// Throws if the input holds integers, and a given value would be rounded or clamped.
void check_representable(const Tensor& given, const TensorInfo& input) {
  if (is_float(input.type) || given.type() == input.type) return;
  const Tensor wanted = given.converted(DataType::Float64);
  const Tensor stored = given.converted(input.type).converted(DataType::Float64);
  const std::span values = wanted.values<double>();
  if (const auto lost = std::ranges::mismatch(values, stored.values<double>()).in1; lost != values.end())
    fail("input '{}' holds {}, so it cannot be {}", input.name, name_of(input.type), *lost);
}

Tensor broadcast_to_input(const Tensor& given, const TensorInfo& input) {
  check_representable(given, input);
  const auto allows = [](std::int64_t declared, std::int64_t extent) {
    return declared < 0 || declared == extent;
  };
  if (!input.has_shape || std::ranges::equal(input.shape, given.shape(), allows))
    return given.converted(input.type);
  const Shape shape = smallest_shape(input);
  if (given.count() != 1 && (given.count() == 0 || given.count() != element_count(shape))) {
    fail("input '{}' has the shape {}, but was given {}", input.name, to_string(input.shape),
         to_string(given.shape()));
  }
  return repeated(given, input.type, shape);
}

/// Returns 1 for a single number, which is usually a strength or a ratio. Anything larger is usually a state
/// or noise, and gets zeros.
Tensor default_value(const TensorInfo& input) {
  Tensor value(input.type, smallest_shape(input));
  if (value.count() == 1 && value.shape().size() < 4) store_element(value.bytes().data(), input.type, 0, 1);
  return value;
}

/// Returns a frame of one grey pixel, which is later resized like any other image. `grey` is in 0..1.
Tensor grey_pixel(const Tensor& grey) {
  Tensor frame(DataType::UInt16, {1, 1, 1});
  store_element(frame.bytes().data(), frame.type(), 0,
                load_element<double>(grey.bytes().data(), grey.type(), 0) * 65535 + 0.5);
  return frame;
}

/// Returns a mask of the shape [1, 1, height, width] as a frame, so that it is padded and tiled with the
/// picture. A tensor with values outside 0..1 is no mask.
std::optional<Tensor> batched_mask(const Tensor& given) {
  const Shape& shape = given.shape();
  if (shape.size() != 4 || shape[0] != 1 || shape[1] != 1 || given.count() == 0) return std::nullopt;
  const Tensor mask = repeated(given, DataType::Float32, {shape[2], shape[3], 1});
  const bool is_mask = std::ranges::all_of(mask.values<float>(), [](float v) { return v >= 0 && v <= 1; });
  return is_mask ? std::optional(mask) : std::nullopt;
}

}  // namespace

bool requires_picture(const TensorInfo& input) {
  const std::vector<ImagePort> ports = input_ports(input);
  return ports.size() == 1 && ports.front().has_batch;
}

void fail_for_missing_picture(const std::string& input) {
  fail(
      "the model needs a second picture, or a number, for its input '{0}': give it with the option set "
      "(--set {0}=VALUE)",
      input);
}

std::string describe_defaults(std::span<const ExtraInput> extras) {
  std::string text;
  for (const ExtraInput& extra : extras) {
    if (!extra.is_default || extra.value.count() == 0) continue;
    text += fmt::format(
        "; the input '{0}' was not set, and so was {1}: give it with the option set (--set {0}=VALUE)",
        extra.name, load_element<double>(extra.value.bytes().data(), extra.value.type(), 0));
  }
  return text;
}

ExtraInput make_extra_input(const TensorInfo& input, const Tensor* given, const ImagePort& main) {
  const std::vector<ImagePort> ports = input_ports(input);
  if (given == nullptr) {
    const Tensor black(DataType::Float32, {1});
    ExtraInput extra = requires_picture(input) ? make_extra_input(input, &black, main)
                                               : ExtraInput{input.name, default_value(input)};
    extra.is_default = true;
    return extra;
  }
  std::optional<Tensor> frame;
  if (!ports.empty() && is_picture(*given)) {
    frame = *given;
  } else if (requires_picture(input) && given->count() == 1) {
    frame = grey_pixel(*given);
  } else if (requires_picture(input) && given->count() != element_count(smallest_shape(input))) {
    frame = as_frame(*given);
    if (!frame && ports.front().channels == 1 && main.channels >= 3 && is_float(input.type))
      frame = batched_mask(*given);
  }
  if (!frame) return {input.name, broadcast_to_input(*given, input)};
  const ImagePort& port = ports.front();
  const bool has_own_size = port.size.width > 0 && port.size.height > 0 && port.size != main.size;
  return {input.name, *frame, port, !has_own_size};
}

}  // namespace impasto
