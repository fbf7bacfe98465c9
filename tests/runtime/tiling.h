// Test images and comparisons for the tests of exact and blended tiles.
#pragma once

#include <cmath>
#include <random>

#include "runtime/devices.h"
#include "runtime/executor.h"

namespace impasto {

inline Tensor uniform_noise(const Shape& shape, float low = 0, float high = 1, unsigned seed = 1) {
  Tensor tensor(DataType::Float32, shape);
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> distribution(low, high);
  for (float& value : tensor.values<float>()) value = distribution(generator);
  return tensor;
}

/// Returns the maximum absolute difference. It is NaN if either tensor holds a NaN, and infinity if their
/// shapes differ.
inline float largest_difference(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return INFINITY;
  float largest = 0;
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const float difference = std::abs(a.values<float>()[i] - b.values<float>()[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

/// Runs a model with one output in slices of one step each.
inline Tensor run_in_slices(Executor& executor, const Arguments& inputs) {
  const TensorInfo& info = executor.prepare(inputs).outputs[0];
  Tensor result(info.type, info.shape);
  executor.begin_slices(inputs);
  while (!executor.slicer()->is_done()) executor.slicer()->advance({.is_one_step = true});
  executor.end_slices({result}).wait();
  return result;
}

}  // namespace impasto
