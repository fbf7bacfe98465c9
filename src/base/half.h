#pragma once

#include <bit>
#include <cstdint>

#include "base/portable.h"

namespace impasto {

/// An IEEE binary16 number, for storage. Conversion rounds to nearest, ties to even.
struct Half {
  /// The smallest number that rounds to infinity.
  static constexpr float kOverflow = 65520;

  std::uint16_t bits = 0;

  Half() = default;

  IMPASTO_PORTABLE explicit Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    constexpr std::uint32_t kInfinity = 0x7F800000;
    constexpr std::uint32_t kBeyondRange = (127 + 16) << 23;
    constexpr std::uint32_t kSmallestNormal = (127 - 14) << 23;
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFF;
    // All cases are computed without branches, so that a loop of conversions can be vectorised. The ULP of
    // 0.5F equals that of an fp16 subnormal, so adding 0.5F does the rounding for subnormals.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
    const std::uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    const std::uint32_t special = magnitude > kInfinity ? 0x7E00 : 0x7C00;
    const std::uint32_t subnormal_mask = magnitude < kSmallestNormal ? ~0U : 0;
    const std::uint32_t result =
        (subnormal & subnormal_mask) | ((magnitude >= kBeyondRange ? special : normal) & ~subnormal_mask);
    bits = static_cast<std::uint16_t>(result | ((word >> 16) & 0x8000));
#endif
  }

  IMPASTO_PORTABLE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | (magnitude << 13));
    const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                          : std::bit_cast<float>((magnitude << 13) + ((127 - 15) << 23));
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(value));
#endif
  }
};

}  // namespace impasto
