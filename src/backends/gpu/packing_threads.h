#pragma once

#include <algorithm>

#include "graph/conv_weights.h"

namespace impasto {

/// Returns how many of the host's `threads` pack one layer's weights. Layers are packed in parallel already,
/// so only a huge one gets more than one.
inline int threads_to_pack(const ConvWeights& filter, int threads) {
  constexpr std::int64_t kWeightsPerThread = 1 << 21;
  return static_cast<int>(std::clamp<std::int64_t>(filter.extents().count() / kWeightsPerThread, 1, threads));
}

}  // namespace impasto
