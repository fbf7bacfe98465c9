// The parameter blocks of the shaders, which both GLSL and C++ compile. A block is a uniform buffer in scalar
// layout, so the two languages agree as long as no struct has padding, which the C++ compiler checks.
//
// Strides and offsets count elements. A `type` is a `DataType`.
#ifndef IMPASTO_BACKENDS_VULKAN_SHADERS_PARAMETERS_H
#define IMPASTO_BACKENDS_VULKAN_SHADERS_PARAMETERS_H

#ifdef __cplusplus
#include <cstdint>

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
namespace impasto::vulkan::shader {

using Address = std::uint64_t;
using Bits = std::uint64_t;
using uint = std::uint32_t;
#else
#define Address uint64_t
#define Bits uint64_t
#endif

const int kMaxRank = 8;
const int kMaxInputs = 12;
const int kMaxInstructions = 32;
const int kMaxNumbers = 32;
const int kMaxSources = 8;
const int kMaxOperands = 6;
const int kMaxBiases = 3;

/// The number of invocations in a workgroup, unless a shader says otherwise. Vulkan guarantees 128.
const int kDefaultThreads = 128;

// An access code says how four consecutive elements of a view are loaded and stored. It is the sum of the
// view's type and one of these modes.
const int kTypeMask = 15;
const int kStrided = 0;     ///< The elements have any stride.
const int kPairs = 16;      ///< They are contiguous, and aligned to two elements.
const int kQuads = 32;      ///< They are contiguous, and aligned to four elements.
const int kBroadcast = 48;  ///< They are all the same element.
/// A type that only copies use: 16 bytes.
const int kQuadWord = 12;

struct PushConstants {
  Address overflow;  ///< The address of `Dispatch::overflow`, or 0.
  uint tag;
  int first_group;  ///< The index of this dispatch's first workgroup among those of its pass.
};

/// A divisor with the multiplier and the shift that divide by it, for dividends below 2^31.
struct Divisor {
  int value;
  uint multiplier;
  int shift;
};

/// An index space, with the innermost axis first. Unused axes have the extent 1.
struct IndexSpace {
  Divisor extents[kMaxRank];
};

/// A view, whose strides are in the order of an `IndexSpace`.
struct Strided {
  Address data;
  int strides[kMaxRank];
};

/// A view of [batch, row, column, channel].
struct Image {
  Address data;
  int batch_stride;
  int row_stride;
  int column_stride;
  int channel_stride;
  int channels;
  int upsample_shift;  ///< The log2 of the factor by which it is upsampled as it is read.
};

/// A batch of matrices.
struct Matrices {
  Strided batch;
  int row_stride;
  int column_stride;
};

struct FragmentOrder {
  Address to;
  Address from;
  int count;  ///< The number of matrices.
  int unused;
};

struct CopyRows {
  Address to;
  Address from;
  Bits to_pitch;
  Bits from_pitch;
  Bits row_bytes;
  Divisor row_items;
  int items;
  int item_bytes;  ///< 16, 4 or 1. Neighbouring invocations copy neighbouring items.
  int unused;
};

struct Elementwise {
  IndexSpace space;  ///< Its innermost axis counts vectors of four elements.
  Strided result;
  Strided inputs[kMaxInputs];
  Bits numbers[kMaxNumbers];  ///< The expression's literals, in the compute type.
  int items;
  int row_length;  ///< The number of elements along the innermost axis.
};

struct Pad {
  IndexSpace space;
  Strided result;
  Strided source;
  Bits constant;  ///< The padding value, in the result's type.
  int before[kMaxRank];
  int source_extents[kMaxRank];
  int border;
  int items;
};

/// The parameters of `Gather`, `OneHot` and `Scatter`, which add `axis_stride` times an index to an address.
struct Indexing {
  IndexSpace space;
  Strided result;
  Strided source;
  Strided indices;
  int axis_extent;  ///< For `OneHot`, this is the offset that is added to negative indices.
  int axis_stride;
  int items;
  /// A scatter may apply several updates in one invocation, which lie along its axis.
  int updates;
  int update_stride;
  int index_stride;
};

/// The parameters of the shaders that work along the last axis: softmax, layer norm and top-k.
struct Rows {
  IndexSpace space;
  Strided result;
  Strided source;
  Address gain;  ///< A layer norm's gamma, or 0.
  Address bias;  ///< A layer norm's beta, or 0.
  int rows;
  int row_length;
  int result_stride;
  int source_stride;
  float epsilon;
  int unused;
};

struct TopK {
  Rows rows;
  /// The positions of each row, in sorted runs of `run_length`, and in the merged runs of twice that length.
  /// The first pass has no `runs`, and the last has no `merged`.
  Address runs;
  Address merged;
  int run_length;
  int count;  ///< The number of positions to write for each row.
};

struct Random {
  Address result;
  Address run;
  Bits seed;
  float scale;
  float shift;
  float ceiling;
  int count;
};

/// The innermost axis of the source counts vectors of four elements, whether it is kept or reduced.
struct Reduce {
  IndexSpace kept;
  IndexSpace reduced;
  Strided result;
  Strided source_kept;
  Strided source_reduced;  ///< Only its strides are used.
  int items;               ///< The size of `kept`.
  int terms;               ///< The size of `reduced`.
  int row_length;
  int lanes;        ///< The number of invocations that share an item, which is a power of two.
  int parts;        ///< The number of workgroups that share an item. Each writes a partial result.
  int part_stride;  ///< The result's stride from one part to the next.
  int part_terms;
  int divisor;
};

/// The count, mean and M2 of parts of each channel, as float32 [batch, channel, part, 4].
struct Moments {
  Address data;
  int channels;
  int parts;
};

struct GatherMoments {
  Image source;
  Moments moments;
  Divisor columns;
  int pixels;
  int part_pixels;
  int vectors;  ///< The number of vectors of four channels that a workgroup covers.
};

struct NormFactors {
  Moments moments;
  Address gamma;
  Address beta;
  Address scale;
  Address shift;
  int gamma_stride;
  int beta_stride;
  float epsilon;
  int group_size;
};

/// What pooling, resampling and grid sampling share. An item is four channels of one pixel of the result.
struct Sampling {
  IndexSpace space;
  Image result;
  Image source;
  int items;
  int unused;
};

struct PoolAxis {
  int extent;
  int taps;
  int stride;
  int dilation;
  int origin;
  int counted_begin;
  int counted_end;
};

struct Pool {
  Sampling images;
  PoolAxis rows;
  PoolAxis columns;
};

struct Resample {
  Sampling images;
  /// Each table holds pairs of an int32 position and a float32 weight. An axis without one is copied.
  Address row_table;
  Address column_table;
  int row_taps;
  int column_taps;
};

struct SampleAxis {
  Image terms[2];
  float factors[2];
  int types[2];
  float offset;
  int term_count;
  int extent;
  float span;
  float margin;
  float fringe;
  int mirrors;
  int is_nearest;
};

struct GridSample {
  Sampling images;
  SampleAxis rows;
  SampleAxis columns;
};

struct MatMul {
  IndexSpace batch;
  Matrices result;
  Matrices left;
  Matrices right;  ///< The right operand, transposed, so that the columns of both operands run along K.
  int m;
  int n;
  int k;
  int unused;
};

struct SmallMatMul {
  IndexSpace space;
  Strided result;
  Strided left;
  Strided right;
  int left_step;  ///< The operands' strides along K.
  int right_step;
  int k;
  int items;
  int row_length;
  int unused;
};

struct Tokens {
  Matrices values;
  Matrices indices;  ///< The row of each token, in its one column. The address is 0 if there are none.
};

struct Attention {
  IndexSpace batch;
  Tokens queries;
  Tokens keys;
  Tokens values;
  Tokens result;
  Matrices biases[kMaxBiases];
  Strided mask_flags;
  Strided temperature;
  int query_count;
  int key_count;
  int key_channels;
  int value_channels;
  float scale;
  int zeroes_nan;
  float min_length;
  int unused;
};

// These are the passes of channel_attention.comp, and the number of tokens that an invocation loads at once.
const int kGramPass = 0;
const int kSoftmaxPass = 1;
const int kValuePass = 2;
const int kTokensInFlight = 4;

struct ChannelAttention {
  IndexSpace batch;
  Tokens queries;
  Tokens keys;
  Tokens values;
  Tokens result;
  Strided temperature;
  Address partial_sums;   ///< The float32 [split, matrix, query channel + 2, key channel].
  Address sums;           ///< Their sums over the splits.
  Address probabilities;  ///< The float32 [matrix, query channel, key channel].
  Divisor matrices;
  int token_count;
  int channels;
  int split_tokens;
  int items;
  float min_length;
};

/// A float32 view of [batch, channel], whose address is 0 if it is absent.
struct Factors {
  Address data;
  int batch_stride;
  int channel_stride;
};

struct Source {
  Image image;  ///< Its `channels` are those of one group.
  Factors scale;
  Factors shift;
  float negative_slope;
  int first_vector;  ///< Its place along K, in vectors of 16 bytes.
  int access;
  int is_native;  ///< Whether it holds aligned vectors of 16 bytes, in the type of the GEMM's operands.
};

/// The number of an MLP's hidden channels in a step of mlp_layers.glsl.
const int kHiddenStep = 16;

struct Convolution {
  Source sources[kMaxSources];
  Image operands[kMaxOperands];
  Image result;
  Moments moments;
  Address weights;
  Address bias;
  Address hidden_weights;
  Address hidden_bias;
  Address
      pixel_factors;  ///< A scale and a shift for each pixel of the source, which come before its prologue.
  /// An ivec4 for each N tile: the origins of its rows and columns, and the first input channel of its group.
  Address tile_table;
  /// An ivec4 for each four columns of the GEMM: their first channel, the number of real channels, and the
  /// row and column phases.
  Address column_table;
  Address partial_sums;  ///< The float32 [tile, split, M, N] of split-K.
  float numbers[kMaxNumbers];
  Divisor splits;
  Divisor n_tiles;
  Divisor tiles_across;
  Divisor tiles_down;
  int stages;  ///< For an MLP, these are the steps through its hidden layer.
  int source_rows;
  int source_columns;
  int result_rows;  ///< The size of the result before pooling.
  int result_columns;
  int row_origin;  ///< The origins of the first phase.
  int column_origin;
  int row_phases;
  int column_phases;
  float epsilon;  ///< A fused layer norm's.
};

// These are the most channels that pack_sources.comp takes from one source, and from all.
const int kMaxThinChannels = 16;
const int kMaxPackedChannels = 32;

struct PackSources {
  Source sources[kMaxSources];
  Address result;
  Divisor columns;
  Divisor rows;
  int pixels;
  int unused;
};

struct PackWeights {
  Address result;
  Address source;
  Address marks;
  uint first_mark;
  int count;
};

struct GradientAxis {
  int source_extent;
  int gradient_extent;
  int stride;
  int dilation;
  int before;
};

struct ConvBackwardWeights {
  IndexSpace space;
  Image source;
  Image gradient;
  Address result;
  GradientAxis rows;
  GradientAxis columns;
  int batch;
  int items;
};

#ifdef __cplusplus
}  // namespace impasto::vulkan::shader
#pragma GCC diagnostic pop
#endif

#endif
