// What the host tells the tensor-core kernel. docs/cuda.md explains tiles, teams, slabs and chunks.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/primitives/normalize.h"
#include "backends/cuda/tensor_cores/simple_epilogue.h"

namespace impasto::cuda {

constexpr int kTeamWarps = 4;
constexpr int kTeamThreads = 128;
constexpr int kTileWidth = 8;
/// An octet is eight halves: what one thread copies, and half the depth of one product.
constexpr int kOctet = 8;
constexpr int kOctetBytes = 16;
constexpr int kWidestSlab = 64;
constexpr int kMostStages = 6;

/// A warp holds `fragments` matrices of 16 pixels, each of which is two rows of the tile.
constexpr int tile_height(int fragments) { return 2 * fragments * kTeamWarps; }
/// The weights of one product of depth 16.
constexpr int step_bytes(int columns) { return 2 * columns * kOctetBytes; }
/// As many as the registers hold.
constexpr int most_teams(int fragments, int columns) {
  const int sums = fragments * columns / 2;
  return sums <= 32 ? 4 : sums <= 64 ? 3 : 2;
}

/// How many of the tap rows that are `left` the kernel multiplies together. Only neighbours share their
/// pixels.
constexpr int band_taps(int left, int row_spacing) {
  return row_spacing > 1 ? 1 : left == 4 ? 2 : std::min(left, 3);
}

/// The input under a tile, as [plane, row, column] of octets. Neighbouring slots are one stride apart.
struct alignas(16) Halo {
  int source;
  int first_channel;
  int row_origin;  ///< Of the first slot, from the slab's origin.
  int column_origin;
  int rows;
  int columns;
  int plane_shift;  ///< Log2 of the number of planes.
  int plane_bytes;
  int pair_distance;      ///< If not zero, an octet is four channels each of two pixels this far apart.
  int column_reciprocal;  ///< 65536 / `columns`, rounded up.

  IMPASTO_PORTABLE int bytes() const { return plane_bytes << plane_shift; }
};

/// The products over a halo, ordered [depth, column, row].
struct alignas(16) Steps {
  int depths;
  int columns;
  int rows;
  int row_spacing;   ///< Halo rows between taps.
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

/// Where the sums of one column of the weight matrix belong.
struct alignas(8) ColumnPlace {
  int channel;  ///< Past the last one, for padding.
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
  ColumnPlace places[kWidestSlab];
  std::uint16_t slopes[kWidestSlab];  ///< Halves, which the kernel fills in.
};

/// Sums over parts of the depth, as [split, image, phase, channel / 4, pixel of the phase, 4].
struct PartialSums {
  float* data;  ///< Null if the depth is not split.
  int splits;
  std::int64_t split_stride;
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
  LoadArguments load;
  StoreArguments store;
  SimpleEpilogue simple;
  bool is_simple;
  bool max_pool;
  bool weights_are_resident;
  int row_stride;
  int column_stride;

  const std::byte* weights;  ///< Octets, as [row, column] of the weight matrix.
  int weight_columns;
  const Slab* slabs;
  const Chunk* chunks;
  int chunk_count;
  int chunks_per_split;

  int phase_rows;
  int phase_columns;
  int tiles_across;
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
  int shared_limit;  ///< The GPU's, and not this launch's need: other threads launch the same kernel.
};

/// For up to 32 columns, and for more. Two files compile side by side.
void launch_narrow_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);
void launch_wide_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream);

/// Adds up the partial sums, and does the rest of the convolution's work.
void launch_split_join(const TileArguments& conv, const NormRef& norm, int images, const Stream& stream);

}  // namespace impasto::cuda
