#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"

namespace impasto::cuda {

/// The limits on the size of one K tile.
struct KTileLimits {
  int fragments = 1;  ///< The fragments of a warp, which decide the tile's height.
  int planes = 2;     ///< The maximum number of planes: 2, 4 or 8.
  int span = 2;       ///< The pixels by which a halo may exceed the tile, along each axis.
};

/// Cuts K into tiles, within each of which the convolution has a stride of one. Taps that only ever read zero
/// padding are left out.
std::vector<KTile> make_k_tiles(const Convolution& conv, const WeightMatrix& matrix,
                                const KTileLimits& limits);

}  // namespace impasto::cuda
