#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"

namespace impasto::cuda {

/// How much one chunk may hold.
struct ChunkLimits {
  int fragments = 1;  ///< Which decide the tile's height.
  int planes = 2;     ///< 2, 4 or 8.
  int span = 2;       ///< By how many slots a halo may exceed the tile, along each axis.
};

/// Cuts the sums of a tile into chunks, within each of which the convolution has a stride of one.
/// Taps that only ever see a border of zeros are left out.
std::vector<Chunk> cut_into_chunks(const Convolution& conv, const WeightMatrix& matrix,
                                   const ChunkLimits& limits);

}  // namespace impasto::cuda
