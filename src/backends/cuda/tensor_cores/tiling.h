#pragma once

#include "backends/cuda/tensor_cores/chunks.h"

namespace impasto::cuda {

/// One way to share a convolution out among a GPU's threads.
struct Tiling {
  ChunkLimits limits;
  int columns = 16;  ///< Of a slab.
  int splits = 1;    ///< Of the depth.
  Finish finish = Finish::Halves;
  bool weights_are_resident = true;
  int teams = 1;
  int stages = 2;
  int slab_blocks = 1;  ///< Thread blocks that share the tiles of one slab, split and image.
  SharedLayout shared{};
  double cycles = 0;  ///< An estimate.

  int most_teams() const { return cuda::most_teams(limits.fragments, columns, finish); }
  /// Float epilogues and the join would take a stretch that has overflowed for a true infinity.
  Accumulation accumulation(const Convolution& conv, const Gpu& gpu) const {
    return finish == Finish::Floats || splits > 1 ? Accumulation::Floats : accumulation_for(conv, gpu);
  }
};

/// All tilings that the GPU can run and that might be the fastest.
std::vector<Tiling> possible_tilings(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu);

std::string to_string(const Tiling& tiling);

inline int tiles_across(const Convolution& conv) {
  return static_cast<int>(divide_up(phase_columns(conv), kTileWidth));
}
inline int tile_count(const Convolution& conv, int fragments) {
  return tiles_across(conv) * static_cast<int>(divide_up(phase_rows(conv), tile_height(fragments)));
}
inline int slab_count(const WeightMatrix& matrix, int columns) {
  return static_cast<int>(matrix.blocks.size()) * divide_up(matrix.block_width, columns);
}
inline std::int64_t block_count(const Convolution& conv, const WeightMatrix& matrix, const Tiling& tiling) {
  return conv.output.shape[Batch] * slab_count(matrix, tiling.columns) * tiling.splits * tiling.slab_blocks;
}

}  // namespace impasto::cuda
