#pragma once

#include <string>
#include <vector>

#include "backends/cuda/convolution/device_filter.h"
#include "backends/cuda/tensor_cores/column_order.h"
#include "graph/convolution.h"

namespace impasto::cuda {

/// A filter as a matrix of octets. Rows are [source, plane, tap row, tap column], and columns are outputs.
///
/// Nothing here depends on the picture's size or on the tiling, so one packing serves every plan: a kernel
/// picks and orders its octets while it copies them to shared memory.
struct WeightMatrix {
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
  };

  /// The rows for one source.
  struct Part {
    int planes = 0;           ///< Of eight channels: one, or an even number.
    bool pairs_taps = false;  ///< An octet is four channels each of two neighbouring taps.
    Axis columns;             ///< A pair counts as one tap.
    int first_octet = 0;
  };

  /// Pads a phase's channels, so that each four columns belong to one pixel.
  static constexpr int kNoOutput = -1;

  /// Columns that read the same inputs: a phase, some groups, or all phases under their joint window.
  struct Block {
    int row_origin = 0;
    int column_origin = 0;
    int first_input = 0;       ///< A multiple of eight.
    std::vector<int> outputs;  ///< Of the filter, or `kNoOutput`.
  };

  explicit WeightMatrix(const Convolution& conv);

  int width() const { return static_cast<int>(blocks.size()) * block_width; }
  /// Of the columns in memory. Slabs of the same order copy whole cache lines, which is faster.
  ColumnOrder order() const { return order_for(block_width); }
  /// Packed once for all plans. It ends in the slack that a slab which is wider than its block reads.
  DeviceFilter on_device(const Convolution& conv, const Gpu& gpu, WeightCache& cache) const;

  Axis rows;
  Axis columns;
  std::vector<Part> parts;
  std::vector<Block> blocks;
  int block_width = 0;  ///< A multiple of 16.
  int height = 0;
};

}  // namespace impasto::cuda
