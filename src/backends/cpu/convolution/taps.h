// Finds the live taps of a filter: those that read more than zero padding. On a tiny feature map they are
// few.
#pragma once

#include "backends/cpu/convolution/weights.h"

namespace impasto::cpu {

struct ConvTap {
  int row = 0;
  int column = 0;
};

std::vector<ConvTap> live_taps(const Convolution& conv, const Tiling& tiling, const Panel& panel);

/// Returns a packing with K ordered as [live tap, input], where each tap's inputs are zero-padded to
/// `k_per_tap`.
Packing live_tap_packing(const Convolution& conv, const Tiling& tiling, std::span<const Panel> panels,
                         WeightFormat format, int unit, int k_per_tap);

}  // namespace impasto::cpu
