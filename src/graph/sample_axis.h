#pragma once

#include <cmath>

#include "base/portable.h"
#include "graph/border.h"

namespace impasto {

/// How a place from -1 to 1 along one axis of an image becomes two weighted pixels.
struct SampleAxis {
  /// Floats hold every position below this.
  static constexpr int kMaxPixels = 1 << 24;

  struct Taps {
    int positions[2];  ///< Always inside.
    float weights[2];
  };

  int extent = 1;
  Border border = Border::Constant;  ///< `Constant`, `Edge` or `Reflect`.
  /// Whether -1 and 1 are the centres of the outermost pixels, or else their outer edges. Mirrors stand
  /// there.
  bool is_aligned = false;
  bool is_nearest = false;

  /// From -1 to 1, in pixels.
  IMPASTO_PORTABLE float span() const { return static_cast<float>(is_aligned ? extent - 1 : extent); }
  /// From -1 to the centre of the first pixel.
  IMPASTO_PORTABLE float margin() const { return is_aligned ? 0 : 0.5F; }
  /// How far outside a place can lie before nothing changes any more.
  IMPASTO_PORTABLE float fringe() const { return border == Border::Constant ? 1 : 0; }
  IMPASTO_PORTABLE bool mirrors() const { return border == Border::Reflect && extent > 1; }

  IMPASTO_PORTABLE Taps taps(float place) const {
    const auto last = static_cast<float>(extent - 1);
    float center = (place + 1) * (span() / 2) - margin();
    if (is_nearest) center = std::rint(center);
    if (mirrors()) {
      const float period = 2 * span();
      const float folded = center + margin() - std::floor((center + margin()) / period) * period;
      center = std::fmin(folded, period - folded) - margin();
    }
    center = std::fmin(std::fmax(center, -fringe()), last + fringe());  // NaN becomes the lower bound.
    const float low = std::floor(center);
    const float high = std::ceil(center);
    const auto inside = [&](float at) { return static_cast<int>(std::fmin(std::fmax(at, 0.0F), last)); };
    return {{inside(low), inside(high)},
            {low < 0 || low > last ? 0 : 1 - (center - low), high > last ? 0 : center - low}};
  }
};

}  // namespace impasto
