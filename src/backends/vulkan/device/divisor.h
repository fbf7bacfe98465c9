#pragma once

#include <bit>

#include "backends/vulkan/shaders/parameters.h"

namespace impasto::vulkan {

/// Prepares division by a number from 1 to 2^31 - 1 as a multiplication (Granlund and Montgomery, 1994).
inline shader::Divisor divisor(std::int64_t value) {
  const auto number = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<int>(std::bit_width(number - 1));
  return {static_cast<int>(value),
          static_cast<std::uint32_t>((((std::uint64_t{1} << shift) - number) << 32) / number + 1), shift};
}

}  // namespace impasto::vulkan
