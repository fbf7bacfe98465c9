// The arguments of the implicit GEMM kernel for GPUs without `wgmma`. docs/cuda.md explains its pipeline.
#pragma once

#include "backends/cuda/gemm/layout.h"
#include "backends/cuda/tensor_cores/accumulation.h"

namespace impasto::cuda::ampere {

// The GEMM's M is pixels, and its N is output channels.

constexpr int kWarps = 4;
constexpr int kThreads = 128;
/// A panel is the output vectors of the four lanes that share a pixel, which are 32 channels.
constexpr int kPanelVectors = 4;
constexpr int kPanelBytes = kStepBytes / 2;  ///< The size of a panel's weights in one k-step.
constexpr int kMaxWeightStages = 4;

/// The warp tile, which is `fragments` fragments of two strips each along M, by `panels` panels along N.
struct WarpTile {
  /// Returns the number of accumulators of each thread.
  constexpr int accumulators() const { return 16 * fragments * panels; }
  /// Returns how many thread blocks fit the registers of one SM.
  constexpr int max_blocks(bool is_fp32) const {
    const int held = accumulators() * (is_fp32 ? 2 : 1);
    return held > 64 ? 2 : held > 32 ? 3 : 4;
  }

  int fragments;
  int panels;
};

/// Each warp tile has an fp16 kernel, and also an fp32 kernel if it has at most this many accumulators.
constexpr int kMaxFp32Accumulators = 64;
constexpr WarpTile kWarpTiles[] = {{4, 2}, {2, 2}, {1, 2}, {4, 1}};

/// One iteration of the main loop, which runs from a table. A warp pays several cycles for each instruction
/// that its MMAs do not hide, so the host precomputes all that it can.
struct alignas(8) Band {
  enum MmaKind : std::uint8_t { None, OneTap, TwoTaps, ThreeTaps, TwoChannelSteps };
  enum Flags : std::uint8_t { StartsStage = 1, StartsBox = 2, LoadsBox = 4, LoadsTile = 8 };
  static constexpr int kMaxLoadedSteps = 3;

  /// The byte offset of the first pixel in its row of the box, before the swizzle.
  std::uint16_t column_offset;
  std::uint16_t row_offset;
  MmaKind mma_kind;  ///< Up to three vertically adjacent taps, or two channel steps of one tap.
  std::uint8_t flags;
  std::uint16_t loaded_steps;  ///< The k-steps of a later stage's weights that are copied during these MMAs.
};

struct Source {
  VectorImage image;  ///< A float counts as two fp16 elements, here and in `channels`.
  int channels;
};

struct Arguments {
  Source sources[kMaxSources];
  Segment segments[kMaxSegments];
  int input_rows;
  int input_columns;
  /// A flattened image is folded into rows of one strip. This is the width of the last row, which may be
  /// shorter.
  int last_row_columns;
  int row_stride;
  int column_stride;
  Phases phases;

  // A box is the input under a tile, as [row, column, vector]. Each thread copies one vector of one column,
  // in every `rows_at_once`-th row.
  int box_channel_steps;  ///< The channels of a box, in k-steps: 1, 2 or 4.
  int vector_shift;       ///< The log2 of the number of vectors in a pixel.
  SmallDivisor box_columns;
  int rows_at_once;
  int row_bytes;
  int box_bytes;

  const Band* bands;
  int prologue_bands;  ///< The number of leading bands that only fill the pipeline.
  int band_count;
  GemmWeights weights;
  int warp_stage_bytes;  ///< The bytes of a weight stage that belong to each warp along N.
  Accumulation accumulation;

  // A work item is one tile. Its four warps are arranged as 4x1 or 2x2 along M and N.
  int warps_across;
  SmallDivisor output_tiles;  ///< The number of work items that have the same pixels.
  SmallDivisor tiles_across;
  SmallDivisor tiles_down;
  int first_item;
  int end_item;
  int reversed_from;  ///< The index of the last pixel tile if pixels run in reverse order, and otherwise 0.

  Ring boxes;
  Ring weight_stages;

  LayerNormRstd norm;
  /// Whether the image is flattened. The epilogue then sees each pixel as a row, so a lane's pixels are 8
  /// rows apart.
  bool is_flat;
  int result_row_step;  ///< The rows between a lane's pixels.
  Fp16EpilogueArguments store;
  EpilogueArguments fp32_store;  ///< The epilogue for fp32 sources.
  int tile_vectors;              ///< The result vectors of each warp.
};

void launch_gemm(const Arguments& arguments, WarpTile tile, int blocks, int shared_bytes, int shared_limit,
                 const Stream& stream);

}  // namespace impasto::cuda::ampere
