#pragma once

#include "backends/cuda/tensor_cores/k_tiles.h"

namespace impasto::cuda {

/// One configuration of the general kernel: its tile sizes, split-K factor and pipeline.
struct Tiling {
  KTileLimits limits;
  int columns = 16;  ///< The width of an N tile.
  int splits = 1;    ///< The split-K factor.
  EpilogueKind epilogue = EpilogueKind::Fp16Simple;
  bool weights_are_resident = true;
  int warpgroups = 1;
  int stages = 2;
  int blocks_per_n_tile = 1;  ///< The thread blocks that share the tiles of one N tile, split and image.
  SharedLayout shared{};
  double cycles = 0;  ///< The cost model's estimate.

  int max_warpgroups() const { return cuda::max_warpgroups(limits.fragments, columns, epilogue); }
  /// The fp32 epilogue and the split-K reduction need fp32 accumulation, because they would mistake an fp16
  /// partial sum that has overflowed for a true infinity.
  Accumulation accumulation(const Convolution& conv, const Gpu& gpu) const {
    return epilogue == EpilogueKind::Fp32 || splits > 1 ? Accumulation::Fp32 : accumulation_for(conv, gpu);
  }
};

/// Lists the tilings that the GPU can run and that might be the fastest.
std::vector<Tiling> possible_tilings(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu);

std::string to_string(const Tiling& tiling);

inline int tiles_across(const Convolution& conv) {
  return static_cast<int>(divide_up(phase_columns(conv), kTileWidth));
}
inline int tile_count(const Convolution& conv, int fragments) {
  return tiles_across(conv) * static_cast<int>(divide_up(phase_rows(conv), tile_height(fragments)));
}
inline int n_tile_count(const WeightMatrix& matrix, int columns) {
  return static_cast<int>(matrix.blocks.size()) * divide_up(matrix.block_width, columns);
}
inline std::int64_t block_count(const Convolution& conv, const WeightMatrix& matrix, const Tiling& tiling) {
  return conv.output.shape[Batch] * n_tile_count(matrix, tiling.columns) * tiling.splits *
         tiling.blocks_per_n_tile;
}

}  // namespace impasto::cuda
