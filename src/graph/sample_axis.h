#pragma once

#include <cmath>

#include "base/portable.h"
#include "graph/border.h"

namespace impasto {

/// One axis of `GridSample`. It maps a normalised coordinate, from -1 to 1, to two weighted pixels.
struct SampleAxis {
  /// The max extent. float32 represents every pixel index below it exactly.
  static constexpr int kMaxPixels = 1 << 24;

  struct Taps {
    int positions[2];  ///< The pixel indices, which are always inside the image.
    float weights[2];
  };

  int extent = 1;
  Border border = Border::Constant;  ///< The padding mode: `Constant`, `Edge` or `Reflect`.
  /// ONNX's `align_corners`: whether -1 and 1 are the centres of the outermost pixels, rather than their
  /// outer edges. Reflection is about the same points.
  bool is_aligned = false;
  bool is_nearest = false;

  /// Returns the distance from -1 to 1, in pixels.
  IMPASTO_PORTABLE float span() const { return static_cast<float>(is_aligned ? extent - 1 : extent); }
  /// Returns the distance from -1 to the centre of the first pixel, in pixels.
  IMPASTO_PORTABLE float margin() const { return is_aligned ? 0 : 0.5F; }
  /// Returns how many pixels outside the image a coordinate can be clamped to without changing the result.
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
