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

#include "backends/bytecode.h"
#include "backends/cpu/simd/lookahead.h"
#include "graph/primitives.h"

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

/// A PReLU and then a clamp: the activations that cost less in registers than a second pass would.
struct Activation {
  const float* slopes = nullptr;  ///< By channel, if there is a PReLU.
  float low = -kInfinity;
  float high = kInfinity;
};

/// Where the sums of a convolution go, and what happens to them while they are in registers.
struct Sums {
  Patch<float> patch;
  int rows = 0;
  int columns = 0;
  int channels = 0;
  const float* bias = nullptr;  ///< Zeros if there is none.
  Activation activation;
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
  const std::byte* weights = nullptr;       ///< For each input of the runs, `sums.channels` in whole vectors.
  Sums sums;                                ///< Of at most `panel_vectors` vectors of channels.
  bool accumulates = false;                 ///< Starts from what the sums hold, and not from the bias.
  std::span<const std::byte> next_weights;  ///< Brought into the cache meanwhile.
  Lookahead* lookahead = nullptr;
};

/// A `Product` for Intel's matrix unit. Its inputs are planes of 32 channels in bfloat16, so that a pixel of
/// a plane takes one cache line. It multiplies strips of 16 pixels, and reads on past the end of a row.
struct AmxProduct {
  static constexpr int kPlaneChannels = 32;
  static constexpr int kStripPixels = 16;
  static constexpr int kMaxOutputs = 32;

  Patch<const float> inputs;
  std::span<const Index> steps;  ///< From a pixel to the input of each tap and plane.
  const std::byte* weights =
      nullptr;  ///< [step, pair of inputs, output, 2], with the outputs in whole vectors.
  Sums sums;
  std::span<const std::byte> next_weights;
  Lookahead* lookahead = nullptr;
};

/// A `Product` with so few outputs that vectors lie along the runs.
struct DotProducts {
  static constexpr int kMaxOutputs = 3;

  Patch<const float> inputs;
  std::span<const Run> runs;
  const float* weights = nullptr;  ///< [run, vector, output, lane], with each run in whole vectors.
  Sums sums;                       ///< Of the first plane. Its rows are written in whole cache lines.
  Index plane_stride = 0;          ///< Of the sums.
  Lookahead* lookahead = nullptr;
};

/// A convolution of planes to a few planes, in vectors of neighbouring pixels.
struct PlanarProduct {
  static constexpr int kMaxOutputs = 4;

  static constexpr int kRows = 6;  ///< It is fastest for multiples of this many.

  Rows<const float> inputs;  ///< Its stride leads from one output's window to the next.
  /// Where the sliding filters start. Each is a column of `taps` rows.
  std::span<const Index> offsets;
  int taps = 1;
  const float* weights = nullptr;  ///< [offset, tap, output]
  Sums sums;                       ///< Of the first plane. Its rows are written in whole vectors.
  Index plane_stride = 0;          ///< Of the sums.
  Lookahead* lookahead = nullptr;
};

/// A grid of Winograd tiles in the transformed domain, as [position in the tile, tile, channel].
using Spectrum = Patch<float>;

/// What a `ConvolutionSource` does on load. The strides lead from one channel to the next, and are 1 or 0.
struct Prologue {
  const float* scale = nullptr;  ///< Null if there is no prologue at all.
  Index scale_stride = 0;
  const float* shift = nullptr;
  Index shift_stride = 0;
  float negative_slope = 1;
};

/// Pixels of consecutive channels, found through tables that hold the border rule, strides and upsampling.
struct IndexedPatch {
  static constexpr Index kZeros = std::numeric_limits<Index>::min();  ///< In a constant border.

  const float* data = nullptr;
  const Index* rows = nullptr;  ///< Offsets from `data`.
  const Index* columns = nullptr;
  Prologue prologue;
};

/// A convolution of each channel with a filter of its own.
struct Depthwise {
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
  };

  IndexedPatch inputs;  ///< Without a prologue.
  Axis rows;
  Axis columns;
  const float* weights = nullptr;  ///< [row, column, channel], with the channels in whole vectors.
  Sums sums;
  Lookahead* lookahead = nullptr;
};

struct WinogradRoutines {
  int size = 0;     ///< Inputs along each side of a tile.
  int outputs = 0;  ///< Outputs along each side.

  using TransformInputs = void (*)(const IndexedPatch& inputs, int tile_rows, int tile_columns, int channels,
                                   Spectrum spectrum);
  TransformInputs transform_inputs = nullptr;
  /// For three taps on an image that is upsampled twofold. It reads the small image, and leaves out the
  /// positions that are always zero.
  TransformInputs transform_doubled_inputs = nullptr;
  /// One row of tiles. With `pools`, it writes only the largest of each 2 x 2 of the sums.
  void (*transform_outputs)(Spectrum spectrum, const Sums& sums, bool pools) = nullptr;
};

/// An input of a chain. Its column stride is 1 or 0.
using Operand = Patch<const float>;

/// Separable filtering along one axis. Pooling has no table of its taps, since overlapping windows would make
/// that far larger than the image.
struct Taps {
  enum class Kind : std::uint8_t { Listed, Mean, Largest };

  /// The taps of one output.
  struct Run {
    Index first = 0;  ///< A place in `positions` and `weights` if they are listed, and else a position.
    int count = 0;
    float share = 1;  ///< Each tap's weight in a mean.
  };

  Kind kind = Kind::Listed;
  std::span<const Run> runs;
  Index dilation = 1;
  const std::int32_t* positions = nullptr;
  const float* weights = nullptr;
};

/// Per channel: the count of values, one of them as a pivot, and the sums of their differences from the pivot
/// and of the squares of those. Unlike plain sums of squares, these do not cancel when the mean is large.
struct Moments {
  enum Row : std::uint8_t { Count, Pivot, Sum, Squares, RowCount };
  Rows<float> rows;
};

struct LineNorm {
  bool centers = true;
  float epsilon = 0;
  const float* gain = nullptr;  ///< Both may be null.
  const float* bias = nullptr;
};

/// For a run of the pixels of a `GridSample`: [tap, pixel].
struct AxisTaps {
  static constexpr Index kMaxPixels = 128;

  alignas(64) std::int32_t positions[2][kMaxPixels];
  alignas(64) float weights[2][kMaxPixels];
};

struct WarpSource {
  const std::byte* data = nullptr;
  bool is_half = false;
  Index row_stride = 0;  ///< In elements.
  Index column_stride = 0;
  Index channel_stride = 0;
  Index channels = 0;
  AxisTaps down;
  AxisTaps across;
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

  // amx.cpp
  /// The first call asks the system for the use of the unit, which makes signal frames larger.
  bool (*has_amx)() = [] { return false; };
  void (*multiply_amx)(const AmxProduct& product) = nullptr;
  /// Rounds a row of pixels into planes, and fills the last plane up with zeros.
  void (*split_into_planes)(Rows<const float> pixels, Index count, int channels,
                            Rows<float> planes) = nullptr;

  // dots.cpp
  void (*multiply_dots)(const DotProducts& products) = nullptr;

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
  void (*run_chain)(std::span<const BytecodeOp> chain, const Operand* inputs, Rows<float> output, Index rows,
                    Index columns) = nullptr;

  // movement.cpp
  void (*copy_rows)(Operand from, Rows<float> to, Index rows, Index columns) = nullptr;
  /// `to[row][column] = from[column][row]`
  void (*transpose)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*widen_bytes)(const std::byte* from, float* to, Index count) = nullptr;
  void (*narrow_to_bytes)(const float* from, std::byte* to, Index count) = nullptr;
  /// Both are null where the processor has no instructions for halves. False if a finite value overflowed.
  void (*widen_halves)(const std::byte* from, float* to, Index count) = nullptr;
  bool (*narrow_to_halves)(const float* from, std::byte* to, Index count) = nullptr;

  // words.cpp
  /// By log2 of an element's bytes. They keep every bit, and their strides count elements.
  struct WordRoutines {
    void (*copy_line)(const std::byte* from, Index from_step, std::byte* to, Index count) = nullptr;
    void (*transpose)(const std::byte* from, Index from_stride, std::byte* to, Index to_stride, Index rows,
                      Index columns) = nullptr;
  } words[4];
  /// Copies past the caches. Other threads see the bytes only after `end_streams`.
  void (*stream)(const std::byte* from, std::byte* to, Index bytes) = nullptr;
  void (*end_streams)() = nullptr;

  // random.cpp
  /// From the element `first` on, which is a multiple of 64. If it `streams`, `to` starts a cache line.
  void (*fill_random)(const Random& random, std::uint64_t run, Index first, Index count, float* to,
                      bool streams) = nullptr;

  // warp.cpp
  /// `SampleAxis::taps`, for whole vectors of places.
  void (*find_taps)(const SampleAxis& axis, const float* places, Index count, AxisTaps& taps) = nullptr;
  /// `to[pixel][channel]`, from float32 or float16 whose channels are consecutive.
  void (*blend_pixels)(const WarpSource& source, Index count, Rows<float> to) = nullptr;
  /// `to[channel][pixel]`, from float32 or float16 whose offsets fit 31 bits.
  void (*blend_planes)(const WarpSource& source, Index count, Rows<float> to) = nullptr;

  // reductions.cpp
  /// Combines by `Add`, `Mul`, `Min` or `Max`: each row with `to[row]`, or each column with `to[column]`.
  void (*fold_rows)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  void (*fold_columns)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  /// Softmax of each row, or of each column. `to` may be `from`.
  void (*softmax_rows)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*softmax_columns)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  /// Likewise, for a `LayerNorm`.
  using NormalizeLines = void (*)(const LineNorm& norm, Rows<const float> from, Rows<float> to, Index rows,
                                  Index columns);
  NormalizeLines normalize_rows = nullptr;
  NormalizeLines normalize_columns = nullptr;
  /// Adds pixels to the moments or, if `first`, starts them with these.
  void (*add_moments)(Patch<const float> values, Index rows, Index columns, int channels, bool first,
                      Moments moments) = nullptr;
};

/// `instruction_set` is as for `open_cpu_backend`.
Routines find_routines(std::string_view instruction_set);

}  // namespace impasto::cpu
