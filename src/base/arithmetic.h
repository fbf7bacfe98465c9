#pragma once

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

}  // namespace impasto
