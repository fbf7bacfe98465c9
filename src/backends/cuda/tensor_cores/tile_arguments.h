// What the host tells the tensor-core kernel. docs/cuda.md explains tiles, teams, slabs and chunks.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/primitives/normalize.h"
#include "backends/cuda/tensor_cores/accumulation.h"
#include "backends/cuda/tensor_cores/column_order.h"
#include "backends/cuda/tensor_cores/simple_epilogue.h"

namespace impasto::cuda {

constexpr int kTeamWarps = 4;
constexpr int kTeamThreads = 128;
constexpr int kTileWidth = 8;
/// An octet is eight halves: what one thread copies, and half the depth of one product.
constexpr int kOctet = 8;
constexpr int kOctetBytes = 16;
constexpr int kWidestSlab = 64;
/// Each so many columns of a slab are neighbouring channels of one phase.
constexpr int kPlaceWidth = 4;
constexpr int kMaxStages = 4;

/// The families of kernels, by what they do with a tile's sums.
enum class Finish : std::uint8_t {
  Halves,      ///< The simple epilogue, or partial sums.
  HalfChains,  ///< An epilogue that `runs_in_halves`.
  Floats,      ///< Any epilogue.
};

/// A warp holds `fragments` matrices of 16 pixels, each of which is two rows of the tile.
constexpr int tile_height(int fragments) { return 2 * fragments * kTeamWarps; }
/// The weights of one product of depth 16.
constexpr int step_bytes(int columns) { return 2 * columns * kOctetBytes; }
/// As many as the registers hold, which may be none.
constexpr int most_teams(int fragments, int columns, Finish finish) {
  const int sums = fragments * columns / 2;
  const int most_sums = finish == Finish::Halves ? 128 : finish == Finish::HalfChains ? 96 : 64;
  if (sums > 64) return sums <= most_sums ? 2 : 0;
  return sums <= 32 ? 4 : 3;
}

/// How many of the tap rows that are `left` the kernel multiplies together. Only neighbours share their
/// pixels.
constexpr int band_taps(int left, int row_spacing) {
  return row_spacing > 1 ? 1 : left == 4 ? 2 : std::min(left, 3);
}

/// Where halos are copied from: halves, in whole octets. Positions count upsampled pixels.
struct HaloSource {
  struct Factor {
    const float* data = nullptr;  ///< Dense along the channels.
    int batch_stride = 0;
  };

  const std::byte* pixels = nullptr;
  std::int64_t image_bytes = 0;
  int row_bytes = 0;
  int column_bytes = 0;
  int columns = 0;
  int first_column = 0;  ///< The position of the one at `pixels`.
  int channels = 0;
  int upsample_shift = 0;
  Factor scale;
  Factor shift;
  float negative_slope = 1;
  bool is_transformed = false;
};

/// The input under a tile, as [row, column, plane] of octets. Neighbouring slots are one stride apart.
struct alignas(16) Halo {
  int source;
  int first_channel;
  int row_origin;  ///< Of the first slot, from the slab's origin.
  int column_origin;
  int rows;
  int columns;
  int plane_shift;  ///< Log2 of the number of planes.

  int rows_at_once;  ///< The whole rows that a team copies with one octet for each thread.
  int bytes_at_once;
  int column_reciprocal;  ///< 65536 / `columns`, rounded up.

  int row_bytes() const { return columns * kOctetBytes << plane_shift; }
  int bytes() const { return rows * row_bytes(); }
};

/// The products over a halo, ordered [depth, column, row].
struct alignas(16) Steps {
  int depths;
  int columns;
  int rows;
  int row_spacing;   ///< Halo rows between taps.
  int row_bytes;     ///< Of the halo.
  int column_bytes;  ///< Between steps, in the halo.
  int half_bytes;    ///< Between the two octets of a step, in the halo.
  int before;        ///< The steps of all earlier chunks.

  IMPASTO_PORTABLE int count() const { return depths * columns * rows; }
};

/// The rows of the weight matrix that the steps take.
struct alignas(16) Octets {
  int first;
  int per_depth;
  int per_column;
  int per_row;
  int per_half;
  int whole_columns;  ///< In later column steps, the second octet is a tap that the filter does not have.
};

/// The part of a tile's sums that one stage of the pipeline holds.
struct Chunk {
  Halo halo;
  Steps steps;
  Octets octets;
};

/// Where the sums of `kPlaceWidth` columns of the weight matrix belong.
struct alignas(8) ColumnPlace {
  int channel;  ///< The first. Past the last one, for padding.
  short row_phase;
  short column_phase;
};

/// The columns of the weight matrix that one thread block computes.
struct alignas(16) Slab {
  int first_column;
  int first_input;
  int row_origin;
  int column_origin;
  float bias[kWidestSlab];
  ColumnPlace places[kWidestSlab / kPlaceWidth];
  std::uint16_t slopes[kWidestSlab];  ///< Halves, which the kernel fills in.

  IMPASTO_PORTABLE ColumnPlace place(unsigned column) const { return places[column / kPlaceWidth]; }
};

constexpr int kJoinThreads = 256;  ///< Each has a pixel.
constexpr int kJoinRegisters = 48;

/// For a norm, what a block of the join has found: [four channels, sum or sum of squares]. They are the bits
/// of doubles with the lowest one set, so that zero can mean "not yet".
struct BlockTotals {
  std::uint64_t at[2 * kPlaceWidth];
};

/// Sums over parts of the depth, and the working memory of the kernel that joins them.
struct PartialSums {
  std::byte* data =
      nullptr;  ///< [split, image, phase, channel / 4, pixel of the phase, 4]; null without splits.
  DataType type = DataType::Float32;
  int splits = 1;
  int split_bytes = 0;
  /// [image, channel / 4, block + 1], which the convolution sets to zero. The extra one counts tickets.
  BlockTotals* totals = nullptr;
  unsigned total_count = 0;
};

/// Offsets in bytes. The slab and the chunks come first.
struct SharedLayout {
  int weights;  ///< Of resident ones.
  int stages;
  int stage_bytes;
  int halo_bytes;  ///< In a stage; streamed weights follow.
  int total;
};

/// The grid is [slab and split, thread block of the slab, image].
struct TileArguments {
  HaloSource sources[kMaxSources];
  int input_rows;
  Border border;
  StoreArguments store;
  SimpleEpilogue simple;

  bool max_pool;
  bool weights_are_resident;
  Accumulation accumulation;
  int row_stride;
  int column_stride;

  const std::byte* weights;  ///< Octets, as [row, column] of the weight matrix.
  int weight_columns;
  ColumnOrder weight_order;
  const Slab* slabs;
  const Chunk* chunks;
  int chunk_count;
  int chunks_per_split;

  int phase_rows;
  int phase_columns;
  Divisor tiles_across;
  int first_tile;
  int end_tile;
  int stages;
  SharedLayout shared;

  PartialSums partial;
  Moments* moments;  ///< [image, channel, phase, warp of the slab]; null without a norm.
};

struct TileLaunch {
  int fragments;
  int columns;
  dim3 grid;
  int teams;
  int shared_bytes;
  int shared_limit;
};

void launch_half_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);
void launch_half_chain_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);
void launch_float_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);

/// Adds up the partial sums, and does the rest of the convolution's work.
void launch_split_join(const TileArguments& conv, const NormRef& norm, int images, const Stream& stream);

}  // namespace impasto::cuda
