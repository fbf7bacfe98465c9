#pragma once

#include "backends/vulkan/shaders/parameters.h"
#include "base/arithmetic.h"

namespace impasto::vulkan {

/// Returns the shaders' form of a `FastDivisor`.
inline shader::Divisor divisor(std::int64_t value) {
  const FastDivisor fast(value);
  return {fast.value, fast.multiplier, static_cast<int>(fast.shift)};
}

}  // namespace impasto::vulkan
