#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "impasto/error.h"
#include "impasto/operators.h"
#include "impasto/session.h"

namespace impasto {

/// Whether a device only emulates a GPU, and is far too slow for large tests.
inline bool is_software(const Device& device) {
  return device.description().find("in software") != std::string::npos;
}

constexpr std::int64_t kAny = TensorInfo::kAnySize;
constexpr SessionOptions kExact = {.precision = Precision::Fp32};

inline Tensor filled(const Shape& shape, float value) {
  Tensor tensor(DataType::Float32, shape);
  std::ranges::fill(tensor.values<float>(), value);
  return tensor;
}

inline Tensor scalar(float value) { return filled({}, value); }

inline bool is_filled(const Tensor& tensor, const Shape& shape, float value) {
  return tensor.shape() == shape && std::ranges::count(tensor.values<float>(), value) == tensor.count();
}

inline std::vector<float> floats_of(const Tensor& tensor) {
  const Tensor converted = tensor.converted(DataType::Float32);
  return {converted.values<float>().begin(), converted.values<float>().end()};
}

/// Returns a sequence of 4-channel 1x1 convolutions, which multiply a constant image by each factor in turn.
/// Their weights are "weights 0", "weights 1", ..., and the first one's output is "Conv_0".
inline Model multiplier(const std::vector<float>& factors) {
  ModelBuilder builder;
  std::string value = builder.input("x", DataType::Float32, {kAny, 4, kAny, kAny});
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Tensor weights = filled({4, 4, 1, 1}, factors[i] / 4);
    value = builder.add("Conv", {value, builder.constant(weights, "weights " + std::to_string(i))});
  }
  builder.output("y", value);
  return builder.build();
}

inline NamedTensors square(std::int64_t side, float value) {
  return {{"x", filled({1, 4, side, side}, value)}};
}

/// Returns the message of the `Error` that `action` throws, or "none".
template <class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

}  // namespace impasto
