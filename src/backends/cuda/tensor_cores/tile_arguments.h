// The arguments of the general implicit GEMM kernel. Its M is pixels, and its N is output channels.
// docs/cuda.md explains its tiles and its pipeline.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/primitives/instance_norm.h"
#include "backends/cuda/tensor_cores/accumulation.h"
#include "backends/cuda/tensor_cores/column_order.h"
#include "backends/cuda/tensor_cores/simple_epilogue.h"

namespace impasto::cuda {

constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupThreads = 128;
constexpr int kTileWidth = 8;
/// A half8 is a vector of eight fp16 values: what one thread copies at once, and half the K of one MMA.
constexpr int kHalf8Width = 8;
constexpr int kHalf8Bytes = 16;
constexpr int kMaxNTileWidth = 64;
/// Each group of this many columns of an N tile is consecutive channels of one phase.
constexpr int kPlaceWidth = 4;
constexpr int kMaxStages = 4;

/// The epilogues, each of which has its own family of kernels.
enum class EpilogueKind : std::uint8_t {
  Fp16Simple,    ///< The simple epilogue, or the partial sums of split-K.
  Fp16Bytecode,  ///< Any epilogue that `runs_in_fp16`.
  Fp32,          ///< Any epilogue at all.
};

/// A warp holds `fragments` matrices of 16 pixels, each of which is two rows of the tile.
constexpr int tile_height(int fragments) { return 2 * fragments * kWarpgroupWarps; }
/// Returns the size of the weights in one k-step, which has a K of 16.
constexpr int step_bytes(int columns) { return 2 * columns * kHalf8Bytes; }
/// Returns how many warpgroups fit the registers of an SM, which may be none.
constexpr int max_warpgroups(int fragments, int columns, EpilogueKind epilogue) {
  const int accumulators = fragments * columns / 2;
  const int max_accumulators = epilogue == EpilogueKind::Fp16Simple     ? 128
                               : epilogue == EpilogueKind::Fp16Bytecode ? 96
                                                                        : 64;
  if (accumulators > 64) return accumulators <= max_accumulators ? 2 : 0;
  return accumulators <= 32 ? 4 : 3;
}

/// Returns the taps in the next band, if `left` tap rows remain. A band is vertically adjacent taps, which
/// share their loads of pixels.
constexpr int band_taps(int left, int row_spacing) {
  return row_spacing > 1 ? 1 : left == 4 ? 2 : std::min(left, 3);
}

/// An fp16 image in whole half8 vectors, from which halos are copied. Positions count upsampled pixels.
struct HaloSource {
  struct Factor {
    const float* data = nullptr;  ///< The values, which are contiguous along the channels.
    int batch_stride = 0;
  };

  const std::byte* pixels = nullptr;
  std::int64_t image_bytes = 0;
  int row_bytes = 0;
  int column_bytes = 0;
  int columns = 0;
  int first_column = 0;  ///< The position of the column that `pixels` points to.
  int channels = 0;
  int upsample_shift = 0;
  Factor scale;
  Factor shift;
  float negative_slope = 1;
  bool is_transformed = false;
};

/// The input under a tile, halo included, as [row, column, plane] of half8 vectors in shared memory. A plane
/// is eight channels. Adjacent pixels here are one stride apart in the source.
struct alignas(16) Halo {
  int source;
  int first_channel;
  int row_origin;  ///< The first pixel's row, relative to the N tile's origin.
  int column_origin;
  int rows;
  int columns;
  int plane_shift;  ///< The log2 of the number of planes.

  int rows_at_once;  ///< The whole rows that a warpgroup copies with one half8 for each thread.
  int bytes_at_once;
  int column_reciprocal;  ///< 65536 / `columns`, rounded up.

  int row_bytes() const { return columns * kHalf8Bytes << plane_shift; }
  int bytes() const { return rows * row_bytes(); }
};

/// The k-steps over one halo, ordered [channel step, column, row].
struct alignas(16) KSteps {
  int channel_steps;
  int columns;
  int rows;
  int row_spacing;   ///< The halo rows between taps.
  int row_bytes;     ///< The pitch of the halo.
  int column_bytes;  ///< The distance in the halo between column steps.
  int half_bytes;    ///< The distance in the halo between the two half8 vectors of a k-step.
  int before;        ///< The number of k-steps in all earlier K tiles.

  IMPASTO_PORTABLE int count() const { return channel_steps * columns * rows; }
};

/// The rows of the weight matrix that a K tile reads, as a first row and strides.
struct alignas(16) WeightRows {
  int first;
  int per_channel_step;
  int per_column;
  int per_row;
  int per_half;
  int whole_columns;  ///< From this column step on, the second half8 is a tap that the filter does not have.
};

/// The part of K that one pipeline stage holds.
struct KTile {
  Halo halo;
  KSteps steps;
  WeightRows weight_rows;
};

/// The position in the result of `kPlaceWidth` columns of the weight matrix.
struct alignas(8) ColumnPlace {
  int channel;  ///< The first channel. For padding, it is past the result's last one.
  short row_phase;
  short column_phase;
};

/// The columns of the weight matrix that one thread block computes.
struct alignas(16) NTile {
  int first_column;
  int first_input;
  int row_origin;
  int column_origin;
  float bias[kMaxNTileWidth];
  ColumnPlace places[kMaxNTileWidth / kPlaceWidth];
  std::uint16_t slopes[kMaxNTileWidth];  ///< The negative slopes in fp16, which the kernel fills in.

  IMPASTO_PORTABLE ColumnPlace place(unsigned column) const { return places[column / kPlaceWidth]; }
};

constexpr int kSplitKThreads = 256;  ///< Each thread reduces one pixel.
constexpr int kSplitKRegisters = 48;

/// One reduction block's statistics for an instance norm, as [four channels, sum or sum of squares]. They are
/// the bits of doubles with the lowest bit set, so that zero can mean "not written yet".
struct BlockTotals {
  std::uint64_t at[2 * kPlaceWidth];
};

/// The partial sums of split-K, and the working memory of the kernel that reduces them.
struct SplitKWorkspace {
  /// The partial sums, as [split, image, phase, channel / 4, pixel of the phase, 4]. It is null without
  /// split-K.
  std::byte* data = nullptr;
  DataType type = DataType::Float32;
  int splits = 1;
  int split_bytes = 0;
  /// The statistics, as [image, channel / 4, block + 1], which the convolution zeroes. The extra entry counts
  /// tickets.
  BlockTotals* totals = nullptr;
  unsigned total_count = 0;
};

/// The layout of shared memory, in bytes. The `NTile` and the `KTile` table come first.
struct SharedLayout {
  int weights;  ///< The offset of the resident weights.
  int stages;
  int stage_bytes;
  int halo_bytes;  ///< The size of a stage's halo, which streamed weights follow.
  int total;
};

/// The grid is [N tile and split, thread block of the N tile, image].
struct TileArguments {
  HaloSource sources[kMaxSources];
  int input_rows;
  Border border;
  EpilogueArguments store;
  SimpleEpilogue simple;

  bool max_pool;
  bool weights_are_resident;
  Accumulation accumulation;
  int row_stride;
  int column_stride;

  const std::byte* weights;  ///< The weight matrix, as [row, column] of half8 vectors.
  int weight_columns;
  ColumnOrder weight_order;
  const NTile* n_tiles;
  const KTile* k_tiles;
  int k_tile_count;
  int k_tiles_per_split;

  int phase_rows;
  int phase_columns;
  Divisor tiles_across;
  int first_tile;
  int end_tile;
  int stages;
  SharedLayout shared;

  SplitKWorkspace partial;
  Moments* moments;  ///< [image, channel, phase, warp of the N tile], or null without an instance norm.
};

struct TileLaunch {
  int fragments;
  int columns;
  dim3 grid;
  int warpgroups;
  int shared_bytes;
  int shared_limit;
};

void launch_fp16_simple_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);
void launch_fp16_bytecode_tiles(const TileLaunch& launch, const TileArguments& arguments,
                                const Stream& stream);
void launch_fp32_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);

/// Launches the split-K reduction, which also applies the epilogue and computes the norm's statistics.
void launch_split_k_reduction(const TileArguments& conv, const NormRef& norm, int images,
                              const Stream& stream);

}  // namespace impasto::cuda
