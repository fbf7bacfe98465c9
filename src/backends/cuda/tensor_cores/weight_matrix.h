#pragma once

#include <string>
#include <vector>

#include "backends/cuda/convolution/device_weights.h"
#include "backends/cuda/tensor_cores/column_order.h"
#include "graph/convolution.h"

namespace impasto::cuda {

/// The general kernel's B operand, a matrix of half8 vectors. Its rows are
/// [source, plane, tap row, tap column], and its columns are outputs.
///
/// Nothing here depends on the picture's size or on the tiling, so one packing serves every plan: a kernel
/// selects and orders the vectors while it copies them to shared memory.
struct WeightMatrix {
  struct FilterAxis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
  };

  /// The rows for one source.
  struct SourceRows {
    int planes = 0;           ///< The number of planes of eight channels, which is 1 or even.
    bool pairs_taps = false;  ///< Whether a half8 holds four channels each of two adjacent taps.
    FilterAxis columns;       ///< A pair of taps counts as one here.
    int first_half8 = 0;
  };

  /// Marks the columns that pad a phase's channels, so that each four columns belong to one pixel.
  static constexpr int kNoOutput = -1;

  /// Columns that read the same inputs: one phase, some groups, or all phases under their joint filter.
  struct Block {
    int row_origin = 0;
    int column_origin = 0;
    int first_input = 0;       ///< The first input channel, a multiple of eight.
    std::vector<int> outputs;  ///< The filter's output in each column, or `kNoOutput`.
  };

  explicit WeightMatrix(const Convolution& conv);

  int width() const { return static_cast<int>(blocks.size()) * block_width; }
  /// Returns the order of the columns in memory. N tiles with the same order copy whole cache lines, which is
  /// faster.
  ColumnOrder order() const { return order_for(block_width); }
  /// Returns the weights, which are packed once for all plans. They end in padding, which an N tile that is
  /// wider than its block reads.
  DeviceWeights on_device(const Convolution& conv, const Gpu& gpu, WeightCache& cache) const;

  FilterAxis rows;
  FilterAxis columns;
  std::vector<SourceRows> source_rows;
  std::vector<Block> blocks;
  int block_width = 0;  ///< The columns of each block, a multiple of 16.
  int height = 0;
};

}  // namespace impasto::cuda
