// Chooses a convolution's tile, stages and split-K from a cost model, so that planning runs nothing on the
// device.
#pragma once

#include "backends/vulkan/kernels/conv_layout.h"

namespace impasto::vulkan {

/// What is fetched into registers for the next stage while one is multiplied.
enum class Prefetch : std::uint8_t { Nothing, Patch, Both };

struct ConvTiling {
  int n_tiles(const ConvLayout& layout) const {
    return layout.sections * divide_up(layout.section_columns, block.n);
  }

  /// Returns the number of multiplications along K in a stage.
  int stage_steps() const { return stage.vectors() / block.step_vectors; }
  bool streams_weights() const { return ring_steps > 0; }
  WeightOrder weight_order(Arithmetic arithmetic) const {
    return streams_weights() ? WeightOrder{arithmetic, block.n, stage, block.step_vectors, sharing_rows}
                             : WeightOrder{arithmetic, block.n, stage};
  }

  BlockShape block;
  int tile_columns = 0;
  int tile_rows = 0;
  std::int64_t tiles_across = 0;
  std::int64_t tiles_down = 0;
  StageShape stage;
  int sharing_rows = 1;  ///< The number of a window's rows that share their matrices of pixels.
  /// How far ahead the weights are streamed into registers, or 0 if they go through shared memory: see
  /// weight_stream.glsl.
  int ring_steps = 0;
  int splits = 1;
  Prefetch prefetch = Prefetch::Nothing;
  // These are the sides of the grid of lanes that loads the patch: see conv_patch.glsl.
  int lane_rows = 0;
  int lane_columns = 0;
  // These are the distances in shared memory between a patch's rows, its columns, and the results' pixels, in
  // vectors.
  int row_pitch = 0;
  int column_pitch = 0;
  int result_pitch = 0;
  int band_pixels = 0;   ///< The number of pixels whose results are in shared memory at once.
  int tile_vectors = 0;  ///< The size of shared memory.
  double cycles = 0;     ///< The cost model's estimate.
};

/// Shapes the block's pixels as a tile of this many columns.
void set_tile(ConvTiling& tiling, const Convolution& conv, int columns);
/// Chooses the grid of lanes that covers a patch in the fewest loads, and returns their number.
int set_lanes(ConvTiling& tiling, int rows, int columns);

/// Returns the tilings that fit the device. Throws if there are none.
std::vector<ConvTiling> gemm_tilings(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic,
                                     const Gpu& gpu);
/// Returns the first of those with the fewest `cycles`.
ConvTiling choose_gemm_tiling(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic,
                              const Gpu& gpu);

/// The number of pixels that an invocation of the depthwise shader computes.
constexpr int kDepthwiseRun = 4;
/// Whether the convolution is depthwise, and a run's taps fit in registers.
bool fits_depthwise(const Convolution& conv);
ConvTiling choose_depthwise_tiling(const Convolution& conv, const ConvLayout& layout);

}  // namespace impasto::vulkan
