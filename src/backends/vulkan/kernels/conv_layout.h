// How a convolution's channels, phases, groups and taps map to the N and K axes of its GEMM.
#pragma once

#include "backends/vulkan/kernels/block_shape.h"

namespace impasto::vulkan {

/// The taps of one axis as the shaders run them.
struct TapAxis {
  /// With `merges`, all phases share a window of taps that covers each one's own, which is padded with zero
  /// weights.
  TapAxis(const PolyphaseAxis& axis, bool merges);

  int taps;
  int stride;
  int dilation;
  std::vector<int> origins;     ///< The origin of each phase's window.
  std::vector<int> first_taps;  ///< The place in that window of each phase's first tap.
};

/// Four consecutive columns of the GEMM. The first four members are an entry of the shaders' column table.
struct ColumnQuad {
  int channel = 0;
  int count = 0;  ///< The number of columns that are no padding.
  int row_phase = 0;
  int column_phase = 0;
  int filter_output = 0;
};

/// The GEMM of a convolution. Its columns fall into sections, which read different inputs: one for each group
/// and, unless the phases are merged, for each phase.
struct ConvLayout {
  ConvLayout(const Convolution& conv, bool is_depthwise, Arithmetic arithmetic);

  /// Returns the quads of all sections, each of which is padded to whole tiles of `n` columns.
  std::vector<ColumnQuad> quads(const Convolution& conv, int n) const;
  /// Returns the place along K of each source, and then their end, in vectors.
  static std::vector<int> source_vectors(const Convolution& conv, Arithmetic arithmetic);

  bool merges_phases;
  TapAxis rows;
  TapAxis columns;
  int groups;  ///< A depthwise convolution counts as one group, since each column finds its own input.
  int sections;
  int section_columns;
  /// Whether a pixel is one vector, so that a matrix spans two neighbouring taps of a row. Their number is
  /// then even.
  bool pairs_taps;
};

/// How K is cut into stages: a chunk of channels under a window of taps.
struct StageShape {
  int window_rows = 1;
  int window_columns = 1;
  int chunk_vectors = 1;

  int vectors() const { return window_rows * window_columns * chunk_vectors; }
  /// Returns the number of stages for this many vectors of input channels.
  int count(const ConvLayout& layout, int input_vectors) const {
    return divide_up(input_vectors, chunk_vectors) * (layout.rows.taps / window_rows) *
           (layout.columns.taps / window_columns);
  }
};

/// The order of the packed weights of one stage, for a tile of `n` columns. A vector's index counts the
/// channels of the chunk, and then the taps of the window.
struct WeightOrder {
  /// Returns the number of vectors for each column. For shared memory's sake, it may include padding: see
  /// convolution.comp.
  int pitch() const;
  /// Returns the place of a column's vector, in vectors.
  int place(int column, int vector) const;

  Arithmetic arithmetic;
  int n;
  StageShape stage;
  int step_vectors = 0;  ///< The K of a matrix if the weights are streamed, or else 0.
  int sharing_rows = 1;  ///< The number of rows of taps whose matrices take turns in a stream.
};

/// Packs weights as [N tile, stage, `order`]. `type` may be float32 for any arithmetic, so that marks pass
/// through. Throws `WeightOverflow`.
Tensor pack_gemm_weights(const Convolution& conv, const ConvWeights& filter, const ConvLayout& layout,
                         const WeightOrder& order, DataType type, int threads);
/// Packs a depthwise convolution's weights as float32 [row, column, the GEMM's columns].
Tensor pack_depthwise_weights(const Convolution& conv, const ConvWeights& filter, const ConvLayout& layout,
                              int n);

}  // namespace impasto::vulkan
