#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace impasto {

/// What lies outside the row `a b c`.
enum class Border : std::uint8_t {
  Constant,   ///< `0 0 | a b c | 0 0`
  Edge,       ///< `a a | a b c | c c`
  Reflect,    ///< `c b | a b c | b a`
  Symmetric,  ///< `b a | a b c | c b`
  Wrap,       ///< `b c | a b c | a b`
};

/// The position in `[0, extent)` that stands at `position`, however far outside; -1 for the constant.
template <class T>
IMPASTO_PORTABLE constexpr T resolve_border(T position, std::type_identity_t<T> extent, Border border) {
  if (position >= 0 && position < extent) return position;
  if (border == Border::Constant) return -1;
  if (border == Border::Edge || extent == 1) return position < 0 ? 0 : extent - 1;
  if (border == Border::Wrap) return modulo(position, extent);
  const T repeats_edge = border == Border::Symmetric ? 1 : 0;
  const T period = 2 * (extent - 1 + repeats_edge);
  const T folded = modulo(position, period);
  return folded < extent ? folded : period - repeats_edge - folded;
}

}  // namespace impasto
