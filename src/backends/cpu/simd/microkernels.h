// The interface between planning and SIMD code. Microkernels take plain data, and neither allocate nor start
// threads. They are written once, with Highway, and compiled for each instruction set.
//
// Strides count floats. A microkernel may read, but never writes, up to one vector past the end of a row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "backends/bytecode.h"
#include "backends/cpu/simd/prefetcher.h"
#include "graph/primitives.h"

namespace impasto::cpu {

using Index = std::int64_t;

/// The number of floats in a cache line, and in the widest vector.
constexpr int kLineFloats = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A row-major matrix whose rows are contiguous and `stride` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  Index stride = 0;

  T* operator[](Index row) const { return data + row * stride; }
  Rows from(Index row, Index column = 0) const { return {data + row * stride + column, stride}; }
  operator Rows<const T>() const { return {data, stride}; }
};

/// A strided view of channels-last pixels.
template <class T>
struct ImagePatch {
  T* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;

  T* at(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  ImagePatch from(Index row, Index column, Index channel = 0) const {
    return {at(row, column) + channel, row_stride, column_stride};
  }
  operator ImagePatch<const T>() const { return {data, row_stride, column_stride}; }
};

/// A PReLU followed by a clamp. These activations are cheaper to apply in registers than in a second pass.
struct Activation {
  const float* slopes = nullptr;  ///< The slope of each channel, or null if there is no PReLU.
  float low = -kInfinity;
  float high = kInfinity;
};

/// The destination of a microkernel's accumulators, with the bias and activation that it applies in
/// registers.
struct OutputTile {
  ImagePatch<float> patch;
  int rows = 0;
  int columns = 0;
  int channels = 0;
  const float* bias = nullptr;  ///< The bias of each channel. Only the `gemm` microkernels accept null.
  Activation activation;
};

enum class WeightFormat : std::uint8_t {
  Float32,
  Float16,
  /// Weights and inputs are both pairs of bf16, and each pair counts as one float.
  Bfloat16Pairs,
};

/// A contiguous range of K: `length` inputs that start at `offset` from each pixel.
struct InputRun {
  Index offset = 0;
  Index length = 0;
};

/// The arguments of an implicit GEMM. Each row of the left matrix is a list of runs around one pixel, so a
/// convolution needs no im2col buffer.
struct GemmArgs {
  ImagePatch<const float> inputs;
  std::span<const InputRun> runs;
  /// The weights as [K, output], with `dst.channels` padded to whole vectors.
  const std::byte* weights = nullptr;
  OutputTile dst;            ///< The output, which has at most `panel_vectors` vectors of channels.
  bool accumulates = false;  ///< Whether the accumulators start from `dst` instead of the bias.
  std::span<const std::byte> next_weights;  ///< The weights to prefetch for the next call.
  Prefetcher* prefetcher = nullptr;
};

/// The arguments of an implicit GEMM on Intel AMX. The inputs are planes of 32 bf16 channels, so that a pixel
/// of a plane takes one cache line. The microkernel multiplies strips of 16 pixels, and reads past the end of
/// a row.
struct AmxGemmArgs {
  static constexpr int kPlaneChannels = 32;
  static constexpr int kStripPixels = 16;
  static constexpr int kMaxOutputs = 32;

  ImagePatch<const float> inputs;
  std::span<const Index> steps;  ///< The offset from a pixel to its input, for each tap and plane.
  /// The weights as [step, pair of inputs, output, 2], with the outputs padded to whole vectors.
  const std::byte* weights = nullptr;
  OutputTile dst;
  std::span<const std::byte> next_weights;
  Prefetcher* prefetcher = nullptr;
};

/// The arguments of an implicit GEMM with so few outputs that it is vectorised along K.
struct DotProductArgs {
  static constexpr int kMaxOutputs = 3;

  ImagePatch<const float> inputs;
  std::span<const InputRun> runs;
  /// The weights as [run, vector, output, lane], with each run padded to whole vectors.
  const float* weights = nullptr;
  OutputTile dst;          ///< The first output plane. Its rows are written in whole cache lines.
  Index plane_stride = 0;  ///< The stride between output planes.
  Prefetcher* prefetcher = nullptr;
};

/// The arguments of a planar convolution with few outputs, which is vectorised across adjacent pixels.
struct PlanarConvArgs {
  static constexpr int kMaxOutputs = 4;

  static constexpr int kRows = 6;  ///< The microkernel is fastest for a multiple of this many rows.

  Rows<const float> inputs;  ///< The inputs, whose stride leads from one output row's window to the next.
  /// The input offset of each filter column. A column has `taps` rows, which slide through the registers.
  std::span<const Index> offsets;
  int taps = 1;
  const float* weights = nullptr;  ///< The weights as [offset, tap, output].
  OutputTile dst;                  ///< The first output plane. Its rows are written in whole vectors.
  Index plane_stride = 0;          ///< The stride between output planes.
  Prefetcher* prefetcher = nullptr;
};

/// A grid of tiles in the Winograd domain, as [position in the tile, tile, channel].
using TransformedTiles = ImagePatch<float>;

/// The scale, shift and leaky ReLU that a `ConvolutionSource` applies on load. The strides are per channel,
/// and are 1, or 0 to broadcast.
struct Prologue {
  const float* scale = nullptr;  ///< The scales, or null if there is no prologue at all.
  Index scale_stride = 0;
  const float* shift = nullptr;
  Index shift_stride = 0;
  float negative_slope = 1;
};

/// Channels-last pixels that are addressed through indirection tables, one per axis. The tables encode
/// padding, strides and upsampling.
struct IndirectPatch {
  /// The table entry for a row or column of zero padding.
  static constexpr Index kZeros = std::numeric_limits<Index>::min();

  const float* data = nullptr;
  const Index* rows = nullptr;  ///< The offset of each row from `data`.
  const Index* columns = nullptr;
  Prologue prologue;
};

/// The arguments of a depthwise convolution.
struct DepthwiseArgs {
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
  };

  IndirectPatch inputs;  ///< The inputs, which must have no prologue.
  Axis rows;
  Axis columns;
  /// The weights as [row, column, channel], with the channels padded to whole vectors.
  const float* weights = nullptr;
  OutputTile dst;
  Prefetcher* prefetcher = nullptr;
};

/// The transforms of one Winograd variant, F(`outputs`, `size - outputs + 1`).
struct WinogradTransforms {
  int size = 0;     ///< The number of inputs along each side of a tile.
  int outputs = 0;  ///< The number of outputs along each side of a tile.

  using TransformInputs = void (*)(const IndirectPatch& inputs, int tile_rows, int tile_columns, int channels,
                                   TransformedTiles transformed);
  TransformInputs transform_inputs = nullptr;
  /// The input transform for three taps on an image that is upsampled 2x. It reads the image before
  /// upsampling, and skips the positions that are always zero.
  TransformInputs transform_upsampled_inputs = nullptr;
  /// The output transform for one row of tiles. With `pools`, it also applies 2x2 max pooling.
  void (*transform_outputs)(TransformedTiles transformed, const OutputTile& dst, bool pools) = nullptr;
};

/// An input of a bytecode program. Its column stride is 1, or 0 to broadcast.
using BytecodeInput = ImagePatch<const float>;

/// The taps of a separable filter along one axis. Pooling has no table of taps, since overlapping windows
/// would make it far larger than the image.
struct SeparableTaps {
  enum class Kind : std::uint8_t { Tabulated, Mean, Max };

  /// The taps of one output.
  struct Window {
    /// The first tap: an index into `positions` and `weights` if tabulated, and otherwise an input position.
    Index first = 0;
    int count = 0;
    float mean_weight = 1;  ///< The weight of every tap in a mean.
  };

  Kind kind = Kind::Tabulated;
  std::span<const Window> windows;
  Index dilation = 1;
  const std::int32_t* positions = nullptr;
  const float* weights = nullptr;
};

/// Per-channel moments for the shifted-data variance algorithm: the count of values, one value as the pivot,
/// the sum of the differences from the pivot, and the sum of their squares. Unlike a plain sum of squares,
/// this avoids catastrophic cancellation when the mean is large.
struct Moments {
  enum Row : std::uint8_t { Count, Pivot, Sum, Squares, RowCount };
  Rows<float> rows;
};

struct LayerNormArgs {
  bool centers = true;
  float epsilon = 0;
  const float* gain = nullptr;  ///< The gain and the bias may each be null.
  const float* bias = nullptr;
  bool keeps_mean = false;
};

/// One step of an online softmax, which sees each query's scores a block of keys at a time.
struct OnlineSoftmaxArgs {
  /// The dot products as [query, key], which become unnormalised probabilities. Their rows are written in
  /// whole vectors.
  Rows<float> scores;
  Index queries = 0;
  Index keys = 0;
  float scale = 1;
  std::span<const Rows<const float>> biases;
  float* maxima = nullptr;  ///< Each query's running maximum, which starts at -infinity.
  float* sums = nullptr;    ///< Each query's running sum of `exp(score - maximum)`, which starts at 0.
  /// Receives the factor that brings each query's earlier results to its new maximum.
  float* corrections = nullptr;
};

/// The interpolation taps along one axis for a run of a `GridSample`'s pixels, as [tap, pixel].
struct GridSampleTaps {
  static constexpr Index kMaxPixels = 128;

  alignas(64) std::int32_t positions[2][kMaxPixels];
  alignas(64) float weights[2][kMaxPixels];
};

struct GridSampleArgs {
  const std::byte* data = nullptr;
  bool is_fp16 = false;
  Index row_stride = 0;  ///< These strides count elements.
  Index column_stride = 0;
  Index channel_stride = 0;
  Index channels = 0;
  GridSampleTaps down;
  GridSampleTaps across;
};

/// The microkernels of one instruction set, grouped by the file that implements them.
struct Microkernels {
  std::string_view name;  ///< The display name of the instruction set.
  int lanes = 0;          ///< The number of floats in a vector.

  // gemm.cpp
  static constexpr int kGemmMr = 6;  ///< MR: the pixels in a register tile, which share each load of weights.
  int panel_vectors = 0;
  /// The GEMM microkernel for each `WeightFormat`, or null where it would be slow.
  void (*gemm[3])(const GemmArgs& args) = {};
  bool has(WeightFormat format) const { return gemm[static_cast<int>(format)] != nullptr; }
  /// Converts an even number of channels to bf16 pairs. `to` may start where `from` does.
  void (*pack_bf16_pairs)(Rows<const float> from, Rows<float> to, Index rows, Index channels) = nullptr;

  // amx.cpp
  /// Returns whether AMX is usable. The first call requests it from the system, which enlarges signal frames.
  bool (*has_amx)() = [] { return false; };
  void (*gemm_amx)(const AmxGemmArgs& args) = nullptr;
  /// Converts a row of pixels to the bf16 planes of `AmxGemmArgs`, and pads the last plane with zeros.
  void (*pack_amx_planes)(Rows<const float> pixels, Index count, int channels, Rows<float> planes) = nullptr;

  // dot_product.cpp
  void (*convolve_dot_product)(const DotProductArgs& args) = nullptr;

  // sliding_window.cpp
  void (*convolve_depthwise)(const DepthwiseArgs& args) = nullptr;
  void (*convolve_planes)(const PlanarConvArgs& args) = nullptr;
  /// Computes each row `to[o]` from the rows of `from` in window `o`. Rows have `length` floats.
  void (*filter_rows)(Rows<const float> from, const SeparableTaps& taps, Rows<float> to,
                      Index length) = nullptr;
  /// Applies 2x2 max pooling with stride 2, in place and in whole vectors. The sizes are those of the result.
  void (*max_pool)(ImagePatch<float> patch, int rows, int columns, int channels) = nullptr;

  // winograd.cpp
  std::span<const WinogradTransforms> winograd;

  // interpreter.cpp
  /// Runs bytecode that starts with a `Load`. The output may alias an input.
  void (*run_bytecode)(std::span<const BytecodeOp> bytecode, const BytecodeInput* inputs, Rows<float> output,
                       Index rows, Index columns) = nullptr;

  // movement.cpp
  void (*copy_rows)(BytecodeInput from, Rows<float> to, Index rows, Index columns) = nullptr;
  /// `to[row] = from[indices[row]]`, or zeros for a negative index. Null `indices` take the rows in order.
  void (*gather_rows)(Rows<const float> from, const std::int32_t* indices, Rows<float> to, Index rows,
                      Index columns) = nullptr;
  /// `to[indices[row]] = from[row]`
  void (*scatter_rows)(Rows<const float> from, const std::int32_t* indices, Rows<float> to, Index rows,
                       Index columns) = nullptr;
  /// `to[row][column] = from[column][row]`
  void (*transpose)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*uint8_to_float)(const std::byte* from, float* to, Index count) = nullptr;
  void (*float_to_uint8)(const float* from, std::byte* to, Index count) = nullptr;
  /// These two are null if the processor has no fp16 conversion instructions. `float_to_fp16` returns false
  /// if a finite value overflowed.
  void (*fp16_to_float)(const std::byte* from, float* to, Index count) = nullptr;
  bool (*float_to_fp16)(const float* from, std::byte* to, Index count) = nullptr;

  // raw_copy.cpp
  /// Bit-exact copies, indexed by log2 of the element size in bytes. Their strides count elements.
  struct RawCopyKernels {
    void (*copy_line)(const std::byte* from, Index from_step, std::byte* to, Index count) = nullptr;
    void (*transpose)(const std::byte* from, Index from_stride, std::byte* to, Index to_stride, Index rows,
                      Index columns) = nullptr;
  } raw_copy[4];
  /// Copies with non-temporal stores. Other threads see the bytes only after `flush_streams`.
  void (*stream_copy)(const std::byte* from, std::byte* to, Index bytes) = nullptr;
  void (*flush_streams)() = nullptr;

  // random.cpp
  /// Generates `count` elements from `first` on, which is a multiple of 64. With `streams` it uses
  /// non-temporal stores, and `to` must be aligned to a cache line.
  void (*fill_random)(const Random& random, std::uint64_t run, Index first, Index count, float* to,
                      bool streams) = nullptr;

  // grid_sample.cpp
  /// Computes `SampleAxis::taps` for whole vectors of coordinates.
  void (*find_taps)(const SampleAxis& axis, const float* coordinates, Index count,
                    GridSampleTaps& taps) = nullptr;
  /// Writes `to[pixel][channel]`, from a channels-last float32 or fp16 image.
  void (*interpolate_pixels)(const GridSampleArgs& source, Index count, Rows<float> to) = nullptr;
  /// Writes `to[channel][pixel]`, from a float32 or fp16 image whose offsets fit 31 bits.
  void (*interpolate_planes)(const GridSampleArgs& source, Index count, Rows<float> to) = nullptr;

  // reductions.cpp
  /// These reduce by `Add`, `Mul`, `Min` or `Max`: each row into `to[row]`, or each column into `to[column]`.
  void (*reduce_rows)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  void (*reduce_columns)(Op op, Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  /// Writes the sum of each column's squares to `to[column]`, in whole vectors.
  void (*sum_squares)(Rows<const float> from, Index rows, Index columns, float* to) = nullptr;
  /// Writes the dot product of each row with `vector` to `to[row]`.
  void (*dot_rows)(Rows<const float> from, const float* vector, Index rows, Index columns,
                   float* to) = nullptr;
  /// These compute the layer norm of each row, or of each column. `to` may alias `from`.
  using NormalizeLines = void (*)(const LayerNormArgs& norm, Rows<const float> from, Rows<float> to,
                                  Index rows, Index columns);
  NormalizeLines normalize_rows = nullptr;
  NormalizeLines normalize_columns = nullptr;
  /// Scales each row to the L2 norm `length`, in place and in whole vectors. A norm counts as `min_length` at
  /// least.
  void (*l2_normalize_rows)(Rows<float> values, float min_length, float length, Index rows,
                            Index columns) = nullptr;
  /// Accumulates pixels into the moments. With `first`, it initialises the moments from them instead.
  void (*add_moments)(ImagePatch<const float> values, Index rows, Index columns, int channels, bool first,
                      Moments moments) = nullptr;

  // softmax.cpp
  /// These compute the softmax of each row, or of each column. `to` may alias `from`.
  void (*softmax_rows)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*softmax_columns)(Rows<const float> from, Rows<float> to, Index rows, Index columns) = nullptr;
  void (*online_softmax)(const OnlineSoftmaxArgs& args) = nullptr;
  /// Multiplies each row by its factor, in place and in whole vectors.
  void (*scale_rows)(Rows<float> values, const float* factors, Index rows, Index columns) = nullptr;
};

/// Returns the microkernels for `instruction_set`, which is as for `open_cpu_backend`.
Microkernels select_microkernels(std::string_view instruction_set);

}  // namespace impasto::cpu
