// Border modes, which define what a read outside a tensor returns.

#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace impasto {

/// A padding mode. Each example shows the row `a b c` padded by two elements on both sides.
enum class Border : std::uint8_t {
  Constant,   ///< `0 0 | a b c | 0 0`
  Edge,       ///< `a a | a b c | c c`
  Reflect,    ///< `c b | a b c | b a`
  Symmetric,  ///< `b a | a b c | c b`
  Wrap,       ///< `b c | a b c | a b`
};

/// Maps `position`, however far outside, to the position in `[0, extent)` that it reads. Returns -1 where it
/// reads the padding constant.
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
