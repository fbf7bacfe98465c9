// The seam between planning and vector code. Routines take plain data and neither allocate nor start threads.
// They are written once, with Highway, and compiled for each instruction set.
//
// Strides count floats. A routine may read, but never writes, up to one vector past the end of a row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "backends/chain.h"

namespace impasto::cpu {

using Index = std::int64_t;

/// Floats in a cache line, and in the widest vector.
constexpr int kLineFloats = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Rows of consecutive floats.
template <class T>
struct Rows {
  T* data = nullptr;
  Index stride = 0;

  T* operator[](Index row) const { return data + row * stride; }
  operator Rows<const T>() const { return {data, stride}; }
};

/// Pixels of consecutive channels.
template <class T>
struct Patch {
  T* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;

  T* at(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  Patch from(Index row, Index column, Index channel = 0) const {
    return {at(row, column) + channel, row_stride, column_stride};
  }
  operator Patch<const T>() const { return {data, row_stride, column_stride}; }
};

struct Clamp {
  float low = -kInfinity;
  float high = kInfinity;

  bool is_open() const { return low == -kInfinity && high == kInfinity; }
};

/// Where the sums of a convolution go, and what happens to them while they are in registers.
struct Sums {
  Patch<float> patch;
  int rows = 0;
  int columns = 0;
  int channels = 0;
  const float* bias = nullptr;  ///< Zeros if there is none.
  Clamp clamp;
};

enum class WeightFormat : std::uint8_t {
  Float32,
  Float16,
  /// Both weights and inputs are pairs of bfloat16, and each pair counts as one float.
  Bfloat16Pairs,
};

/// Consecutive inputs, at an offset from each pixel.
struct Run {
  Index offset = 0;
  Index length = 0;
};

/// A matrix product whose left rows are made of runs, which makes it a convolution too.
struct Product {
  Patch<const float> inputs;
  std::span<const Run> runs;
  const std::byte* weights = nullptr;   ///< For each input of the runs, `sums.channels` in whole vectors.
  Sums sums;                            ///< Of at most `panel_vectors` vectors of channels.
  bool accumulates = false;             ///< Starts from what the sums hold, and not from the bias.
  std::span<const std::byte> upcoming;  ///< Brought into the cache meanwhile.
};

/// A convolution of each channel with a filter of its own.
struct Depthwise {
  Patch<const float> inputs;  ///< Its strides lead from one output's window to the next.
  /// Where the sliding filters start. Each has `taps` consecutive pixels, which are `1 / stride` of a column
  /// apart: 3 or 5 with a stride of 1 or 2, or 1 with a stride of 1.
  std::span<const Index> offsets;
  int taps = 1;
  int stride = 1;
  const float* weights = nullptr;  ///< [offset, tap, channel], with the channels in whole vectors.
  Sums sums;
};

/// A convolution of planes to a few planes, in vectors of neighbouring pixels.
struct PlanarProduct {
  static constexpr int kMaxOutputs = 4;

  Rows<const float> inputs;
  std::span<const Index> offsets;  ///< Of each tap in each plane.
  const float* weights = nullptr;  ///< [offset, output]
  Sums sums;                       ///< Of the first plane. Its rows are written in whole vectors.
  Index plane_stride = 0;          ///< Of the sums.
};

/// A grid of Winograd tiles in the transformed domain, as [position in the tile, tile, channel].
using Spectrum = Patch<float>;

struct WinogradRoutines {
  int size = 0;     ///< Inputs along each side of a tile.
  int outputs = 0;  ///< Outputs along each side.

  using TransformInputs = void (*)(Patch<const float> inputs, int tile_rows, int tile_columns, int channels,
                                   Spectrum spectrum);
  TransformInputs transform_inputs = nullptr;
  /// For three taps on an image that is upsampled twofold. It reads the small image, and leaves out the
  /// positions that are always zero.
  TransformInputs transform_doubled_inputs = nullptr;
  /// One row of tiles. It writes whole tiles and whole vectors.
  void (*transform_outputs)(Spectrum spectrum, const Sums& sums) = nullptr;
};

/// An input of a chain. Its column stride is 1 or 0.
using Operand = Patch<const float>;

/// Separable filtering along one axis. Output `o` is made of the taps from `starts[o]` to `starts[o + 1]`.
struct Taps {
  std::span<const Index> starts;
  const std::int32_t* positions = nullptr;
  const float* weights = nullptr;  ///< Without weights, the largest tap is taken.
};

/// Per channel: the count of values, one of them as a pivot, and the sums of their differences from the pivot
/// and of the squares of those. Unlike plain sums of squares, these do not cancel when the mean is large.
struct Moments {
  enum Row : std::uint8_t { Count, Pivot, Sum, Squares, RowCount };
  Rows<float> rows;
};

struct Routines {
  std::string_view name;  ///< Of the instruction set, for people.
  int lanes = 0;          ///< Floats in a vector.

  // products.cpp
  static constexpr int kProductPixels = 6;  ///< The pixels that share each load of weights.
  int panel_vectors = 0;
  void (*multiply[3])(const Product& product) = {};  ///< By `WeightFormat`; null where it would be slow.
  bool has(WeightFormat format) const { return multiply[static_cast<int>(format)] != nullptr; }
  /// Rounds an even number of channels to pairs of bfloat16. `to` may start where `from` does.
  void (*pair_up)(Rows<const float> from, Rows<float> to, Index rows, Index channels) = nullptr;

  // windows.cpp
  void (*convolve_depthwise)(const Depthwise& depthwise) = nullptr;
  void (*convolve_planes)(const PlanarProduct& product) = nullptr;
  /// `to[o]` is made of the rows `from[position]`, each `length` long.
  void (*filter_rows)(Rows<const float> from, const Taps& taps, Rows<float> to, Index length) = nullptr;
  /// 2 x 2 with stride 2, in place and in whole vectors. The sizes are the result's.
  void (*max_pool)(Patch<float> patch, int rows, int columns, int channels) = nullptr;

  // winograd.cpp
  std::span<const WinogradRoutines> winograd;

  // chain.cpp
  /// The chain starts with a `Load`. The output may be one of the inputs.
  void (*run_chain)(std::span<const Link> chain, const Operand* inputs, Rows<float> output, Index rows,
                    Index columns) = nullptr;

  // movement.cpp
  void (*copy_rows)(Operand from, Rows<float> to, Index rows, Index columns) = nullptr;
  /// `to[row][column] = from[column][row]`
  void (*transpose)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*widen_bytes)(const std::byte* from, float* to, Index count) = nullptr;
  void (*narrow_to_bytes)(const float* from, std::byte* to, Index count) = nullptr;

  // reductions.cpp
  /// Combines by `Add`, `Mul`, `Min` or `Max`: each row with `to[row]`, or each column with `to[column]`.
  void (*fold_rows)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  void (*fold_columns)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  /// Softmax of each row, or of each column. `to` may be `from`.
  void (*softmax_rows)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*softmax_columns)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  /// Adds pixels to the moments or, if `first`, starts them with these.
  void (*add_moments)(Patch<const float> values, Index rows, Index columns, int channels, bool first,
                      Moments moments) = nullptr;
};

/// `instruction_set` is as for `open_cpu_backend`.
Routines find_routines(std::string_view instruction_set);

}  // namespace impasto::cpu
