// Splits a padded or upsampled axis into a few segments of constant stride, so that copies need no per-pixel
// test.
#pragma once

#include <algorithm>
#include <numeric>

#include "backends/cpu/simd/microkernels.h"
#include "graph/border.h"

namespace impasto::cpu {

/// Evenly spaced positions along an axis.
struct Range {
  Index first = 0;
  Index count = 0;
  Index step = 1;

  Index last() const { return first + (count - 1) * step; }
  /// Returns every `period`-th of these positions, beginning with the one at index `start`.
  Range subsampled(Index start, Index period) const {
    if (period == 1) return {first + start * step, count - start, step};
    return {first + start * step, divide_up(count - start, period), step * period};
  }
};

struct Segment {
  Range places;   ///< The destination indices within the wanted positions, counted from 0.
  Range sources;  ///< The source positions in the stored axis. The step may be zero or negative.

  bool is_constant() const { return sources.first < 0; }
};

/// Visits the segments that make up the positions `wanted` of an axis. `extent` is the length of the axis
/// after each stored position is repeated `upsample` times.
template <class Visit>
void for_each_segment(const Range& wanted, Index extent, Index upsample, Border border, const Visit& visit) {
  if (upsample == 1 && wanted.first >= 0 && wanted.last() < extent)
    return visit(Segment{{0, wanted.count}, wanted});

  const Index period = upsample / std::gcd(upsample, wanted.step);
  for (Index start = 0; start < std::min(period, wanted.count); ++start) {
    const Range range = wanted.subsampled(start, period);
    const auto position = [&](Index i) { return range.first + i * range.step; };
    const auto inside = [&](Index i) { return position(i) >= 0 && position(i) < extent; };
    const auto source = [&](Index i) {
      return divide_down(resolve_border(position(i), extent, border), upsample);
    };

    for (Index i = 0; i < range.count;) {
      Range sources{source(i), 1, range.step / upsample};
      if (inside(i)) {
        sources.count = std::min(range.count - i, divide_up(extent - position(i), range.step));
      } else {
        sources.step = inside(i + 1) ? 0 : source(i + 1) - sources.first;
        for (Index next = i + 1;
             next < range.count && !inside(next) && source(next) == sources.last() + sources.step; ++next) {
          ++sources.count;
        }
      }
      visit(Segment{{start + i * period, sources.count, period}, sources});
      i += sources.count;
    }
  }
}

}  // namespace impasto::cpu
