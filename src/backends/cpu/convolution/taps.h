// The taps of a filter that see more than a constant border, which on a tiny map are few.
#pragma once

#include "backends/cpu/convolution/weights.h"

namespace impasto::cpu {

struct Tap {
  int row = 0;
  int column = 0;
};

std::vector<Tap> live_taps(const Convolution& conv, const Tiling& tiling, const Panel& panel);

/// [live tap, input], with each tap's inputs padded with zeros to `tap_depth`. It refers to its arguments.
Packing live_tap_packing(const Convolution& conv, const Tiling& tiling, std::span<const Panel> panels,
                         WeightFormat format, int unit, int tap_depth);

}  // namespace impasto::cpu
