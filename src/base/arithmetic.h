#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "base/portable.h"

namespace impasto {

/// Divides and rounds up (ceiling division). Requires `value >= 0` and `divisor > 0`.
template <class T>
IMPASTO_PORTABLE constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
IMPASTO_PORTABLE constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Divides and rounds towards minus infinity (floor division). Requires `divisor > 0`.
template <class T>
IMPASTO_PORTABLE constexpr T divide_down(T value, std::type_identity_t<T> divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

/// Returns the remainder of floor division, which is in `[0, divisor)` for negative values too.
template <class T>
IMPASTO_PORTABLE constexpr T modulo(T value, std::type_identity_t<T> divisor) {
  return value - divide_down(value, divisor) * divisor;
}

/// Divides by multiplying and shifting (Granlund and Montgomery, 1994). The divisor is positive, the dividend
/// is not negative, and both are below 2^31.
struct FastDivisor {
  FastDivisor() = default;
  explicit FastDivisor(std::int64_t divisor)
      : value(static_cast<int>(divisor)),
        shift(static_cast<unsigned>(std::bit_width(static_cast<unsigned>(divisor - 1)))),
        multiplier(static_cast<unsigned>((((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1)) {}

  int divide(int dividend) const {
    const std::uint64_t wide = static_cast<unsigned>(dividend);
    return static_cast<int>(((wide * multiplier >> 32) + wide) >> shift);
  }

  int value = 1;
  unsigned shift = 0;
  unsigned multiplier = 1;
};

}  // namespace impasto
