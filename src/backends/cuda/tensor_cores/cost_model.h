// The cost model that predicts the time of a tiling, so that planning needs no autotuning.
#pragma once

#include "backends/cuda/tensor_cores/tiling.h"

namespace impasto::cuda {

/// The amount of work in one tile, over all splits. It depends only on the K tiles.
struct TileWork {
  TileWork(const Convolution& conv, const std::vector<KTile>& all, int fragments);

  double k_tiles = 0;
  double steps = 0;
  double bands = 0;  ///< The iterations of the innermost loop.
  double halo_bytes = 0;
  /// `copies` and `transforms` count the half8 vectors that each thread copies, and applies the prologue to.
  double copies = 0;
  double transforms = 0;
};

double estimate_cycles(const Convolution& conv, const WeightMatrix& matrix, const TileWork& work,
                       const Tiling& tiling, const Gpu& gpu);

}  // namespace impasto::cuda
