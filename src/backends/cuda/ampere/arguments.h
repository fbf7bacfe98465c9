// What the host tells the GEMM kernel for GPUs without `wgmma`. docs/cuda.md explains its pipeline.
#pragma once

#include "backends/cuda/gemm/layout.h"
#include "backends/cuda/tensor_cores/accumulation.h"

namespace impasto::cuda::ampere {

// The GEMM's M is pixels, and its N is output channels.

constexpr int kWarps = 4;
constexpr int kThreads = 128;
/// The four lanes that share a pixel hold a vector of outputs each, which together make a panel.
constexpr int kPanelVectors = 4;
constexpr int kPanelBytes = kStepBytes / 2;  ///< Of weights, in one k-step.
constexpr int kMaxWeightStages = 4;

/// A warp's share of a tile: so many fragments of two strips, by so many panels.
struct WarpTile {
  constexpr int accumulators() const { return 16 * fragments * panels; }  ///< Of each thread.
  /// As many thread blocks as a multiprocessor's registers hold.
  constexpr int max_blocks(bool has_floats) const {
    const int held = accumulators() * (has_floats ? 2 : 1);
    return held > 64 ? 2 : held > 32 ? 3 : 4;
  }

  int fragments;
  int panels;
};

/// There is a kernel for each, and one for float32 if it has at most so many accumulators.
constexpr int kMaxFloatAccumulators = 64;
constexpr WarpTile kWarpTiles[] = {{4, 2}, {2, 2}, {1, 2}, {4, 1}};

/// A tile's main loop is a table of these. A warp pays several cycles for each instruction outside its
/// products' shadow, so the host works out all that it can.
struct alignas(8) Band {
  enum Products : std::uint8_t { None, OneTap, TwoTaps, ThreeTaps, TwoDepths };
  enum Flags : std::uint8_t { StartsStage = 1, StartsBox = 2, LoadsBox = 4, LoadsTile = 8 };
  static constexpr int kMaxLoadedSteps = 3;

  std::uint16_t column_offset;  ///< Of the first pixel in its row of the box, before the swizzle.
  std::uint16_t row_offset;
  Products products;  ///< Taps lie one below the other. Two depths are k-steps of one tap.
  std::uint8_t flags;
  std::uint16_t loaded_steps;  ///< Of a later stage's weights, which are copied during these products.
};

struct Source {
  VectorImage image;  ///< A float counts as two halves, here and in the channels.
  int channels;
};

struct Arguments {
  Source sources[kMaxSources];
  Segment segments[kMaxSegments];
  int input_rows;
  int input_columns;
  /// A flat run of pixels is folded into rows of one strip, of which the last may be shorter than the others.
  int last_row_columns;
  int row_stride;
  int column_stride;
  Phases phases;

  // A box is the input under a tile, as [row, column, vector]. Each thread copies one vector of one column,
  // in every so many rows.
  int box_depth;     ///< In k-steps: 1, 2 or 4.
  int vector_shift;  ///< Log2 of the vectors in a pixel.
  SmallDivisor box_columns;
  int rows_at_once;
  int row_bytes;
  int box_bytes;

  const Band* bands;
  int prologue_bands;  ///< The first ones, which only fill the pipeline.
  int band_count;
  GemmWeights weights;
  int share_bytes;  ///< Of a stage, for each tile of outputs.
  Accumulation accumulation;

  // A work item is a tile. Its warps lie one below the other, or two by two.
  int warps_across;
  SmallDivisor output_tiles;  ///< Of items.
  SmallDivisor tiles_across;
  SmallDivisor tiles_down;
  int first_item;
  int end_item;
  int reversed_from;  ///< If the pixels are taken last to first, the index of the last tile. Otherwise 0.

  Ring boxes;
  Ring weight_stages;

  Deviation norm;
  /// In a flat run, the stores see each pixel as a row of its own, so that a lane's pixels are 8 rows apart.
  bool is_flat;
  int result_row_step;  ///< Between a lane's pixels.
  HalfStore store;
  StoreArguments float_store;  ///< For float32 sources.
  int tile_vectors;            ///< Of the result, for each warp.
};

void launch_gemm(const Arguments& arguments, WarpTile tile, int blocks, int shared_bytes, int shared_limit,
                 const Stream& stream);

}  // namespace impasto::cuda::ampere
