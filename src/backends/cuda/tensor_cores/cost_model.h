// Predicts the time of a tiling, so that planning needs no trial runs.
#pragma once

#include "backends/cuda/tensor_cores/tiling.h"

namespace impasto::cuda {

/// What one tile takes, over all splits. It depends on the chunks alone.
struct TileWork {
  TileWork(const Convolution& conv, const std::vector<Chunk>& all, int fragments);

  double chunks = 0;
  double steps = 0;
  double bands = 0;  ///< Rounds of the innermost loop.
  double halo_bytes = 0;
  /// Octets for each thread.
  double copies = 0;
  double transforms = 0;
};

double estimate_cycles(const Convolution& conv, const WeightMatrix& matrix, const TileWork& work,
                       const Tiling& tiling, const Gpu& gpu);

}  // namespace impasto::cuda
