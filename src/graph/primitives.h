// The primitives that all operators lower to, and that back ends implement.
//
// A back end runs every primitive on views of any strides. Outputs are never empty and overlap no input.
// Unless a primitive says otherwise, its views are float32, or float16 if the back end stores activations so.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "base/arithmetic.h"
#include "graph/convolution.h"
#include "graph/sample_axis.h"

namespace impasto {

/// Evaluates `expr` on views of one shape and of any types. With no instructions it is a strided copy, which
/// is bit-exact between equal types.
struct Elementwise {
  Expr expr;
  /// The compute type, to which the inputs convert: Float32, Float64, Int64 or UInt64.
  DataType arithmetic = DataType::Float32;
  std::vector<View> inputs;
  View output;
};

/// Pads a tensor of any type: `output[i] = input[i - before]`, with the `border` mode outside the input.
struct Pad {
  View input;
  Shape before;  ///< The leading padding of each axis, which is never negative.
  Border border = Border::Constant;
  double constant = 0;
  View output;
};

/// Concatenates views along an axis. Back ends never see it: a concatenation that no convolution absorbs
/// becomes copies.
struct Concat {
  std::vector<View> inputs;
  int axis = 0;
  View output;
};

/// Maps an index into `[0, extent)`. A negative one counts from the end, and one still outside is clamped.
IMPASTO_PORTABLE constexpr std::int64_t resolve_index(std::int64_t index, std::int64_t extent) {
  return std::clamp<std::int64_t>(index < 0 ? index + extent : index, 0, extent - 1);
}

/// Computes `output[i] = data[i + indices[i] * axis_stride]` on views of one shape: `data` is broadcast along
/// the axes that the indices stand for. The data has any type. The indices are int32 or int64, and pass
/// through `resolve_index`.
struct Gather {
  View data;
  View indices;
  std::int64_t axis_extent = 0;
  std::int64_t axis_stride = 0;
  View output;
};

/// Copies `data`, and then writes `updates[i]` to position `i`, with `indices[i]` as its coordinate along
/// `axis`. Indices are as for `Gather`, and have the shape of `updates`. The other views share any one type.
/// Updates of the same element may apply in any order.
struct Scatter {
  View data;
  View indices;
  View updates;
  int axis = 0;
  /// The reduction: `Add`, `Mul`, `Min` or `Max`. Without one, an update overwrites the element.
  std::optional<Op> combine;
  View output;
};

/// Sets `output[i, k, j]` to `values[1]` where `indices[i, k, j]` names the class `k`, and else to
/// `values[0]`. The values have any type, and the indices are int32 or int64.
struct OneHot {
  /// Returns the class that an index names. A result out of range matches no class.
  IMPASTO_PORTABLE static constexpr std::int64_t class_of(std::int64_t index, std::int64_t wrap) {
    return index < 0 ? index + wrap : index;
  }

  View indices;           ///< The class indices, broadcast along `k`.
  std::int64_t wrap = 0;  ///< The offset that is added to negative indices.
  View values;
  View output;  ///< The output is dense.
};

/// Writes the int64 indices of the largest or the smallest elements along the last axis, the most extreme
/// first. The sort is stable, and NaN is the largest. The input has any type.
struct TopK {
  View input;
  bool largest = true;
  View output;
};

/// Fills the output with `min(x * scale + shift, ceiling)`, where `x` is uniform or normal, from the Philox
/// generator of random.h.
struct Random {
  bool is_normal = false;
  std::uint64_t seed = 0;
  float scale = 1;
  float shift = 0;
  float ceiling = std::numeric_limits<float>::infinity();
  View run;     ///< The run number, as one int64. It selects a subsequence of the seed's stream.
  View output;  ///< The output is dense float32, and covers its storage.
};

/// Reduces `input` along the axes on which `output`, of the same rank, has extent 1. It takes any type.
struct Reduce {
  enum class Kind : std::uint8_t { Sum, Mean, Product, Min, Max };

  Kind kind = Kind::Sum;
  View input;
  View output;
};

/// Computes the statistics of an instance norm, as a scale and a shift. An element-wise step or a
/// convolution's prologue applies them.
struct InstanceNormStats {
  View input;  ///< The image, as [batch, row, column, channel].
  NormScaleShift factors;
};

/// A layer norm, or an RMS norm if `centers` is false, along the last axis of views of one shape.
struct LayerNorm {
  View input;
  bool centers = true;
  float epsilon = 0;
  std::optional<View> gain;  ///< The norm's gamma, as a dense float32 vector.
  std::optional<View> bias;  ///< The norm's beta, as a dense float32 vector.
  View output;
  bool keeps_mean = false;  ///< See `FusedLayerNorm`.

  FusedLayerNorm parameters() const { return {centers, epsilon, gain, bias, keeps_mean}; }
};

/// A softmax along the last axis of views of one shape.
struct Softmax {
  View input;
  View output;
};

/// A batched GEMM: [..., M, K] times [..., K, N] gives [..., M, N]. The batch axes have the same extents in
/// all three views.
struct MatMul {
  View left;
  View right;
  View output;
};

/// An operand of attention: a batch of matrices [..., token, channel]. With `indices`, the view holds all
/// tokens of an image, and each matrix gathers its own. Window partitions, shifts and overlaps so need no
/// copy.
struct Tokens : View {
  Tokens(View view = {}) : View(std::move(view)) {}  // NOLINT(google-explicit-constructor)

  Shape batch_shape() const { return {shape.begin(), shape.end() - 2}; }
  std::int64_t token_count() const { return indices ? indices->shape.back() : shape.end()[-2]; }

  /// The row of the view for each token, as int32 [..., token]. In an input, a negative index reads zeros.
  std::optional<View> indices;
};

/// Fused scaled dot-product attention, `softmax(scale * queries * keys^T + biases) * values`, which never
/// stores the scores. Only fusion creates it. The batch axes have the same extents in all views.
struct Attention {
  static constexpr int kMaxBiases = 3;

  // Each matrix has M queries and N keys, with the head sizes D and E.
  Tokens queries;  ///< [..., M, D]
  Tokens keys;     ///< [..., N, D]
  Tokens values;   ///< [..., N, E]
  float scale = 1;
  std::vector<View> biases;  ///< Additive biases and masks, each [..., M, N].
  /// Whether a query whose softmax is NaN, as under a mask that hides all keys, gives zeros.
  bool zeroes_nan = false;
  Tokens output;  ///< [..., M, E]
  /// One float32 for each matrix, [...]. It is zero where the last bias is all zeros and can be skipped, as
  /// the masks of most shifted windows are.
  std::optional<View> mask_flags;

  /// Cosine attention, as in Swin V2, L2-normalises each query and key first.
  struct Cosine {
    static constexpr float kMaxTemperature = 1024;

    float min_length = 0;  ///< The positive lower bound on a norm, like `eps` in PyTorch's `normalize`.
    View temperature;      ///< A further scale for each matrix, as constant float32 [...].
  };
  std::optional<Cosine> cosine;
};

/// Attention between channels, as in Restormer: `values * softmax(temperature * Q^T * K)^T`, where `Q` and
/// `K` are the queries and keys with each channel L2-normalised. Only fusion creates it.
struct ChannelAttention {
  Tokens queries;  ///< The queries, keys, values and output are all [..., token, D].
  Tokens keys;
  Tokens values;
  float min_length = 0;  ///< The lower bound on a channel's L2 norm, like `eps` in PyTorch's `normalize`.
  View temperature;      ///< One scale for each matrix, [...].
  Tokens output;
  int padding_channels = 0;  ///< The number of last channels of the keys that the softmax leaves out.
};

/// Max or average pooling over [batch, row, column, channel]. Taps outside the input are skipped.
struct Pool {
  enum class Kind : std::uint8_t { Max, Average };

  template <class Int>
  struct TapRange {
    Int first;  ///< The input position of the first tap.
    int count;
  };

  /// The window along one axis. Output `o` covers the inputs at `o * stride + origin + k * dilation`, for `k
  /// < taps`.
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int origin = 0;
    /// An average divides by the number of taps in this range of positions, which may include padding.
    std::int64_t counted_begin = 0;
    std::int64_t counted_end = 0;

    /// Returns the taps of one output that fall in the positions `[begin, end)`.
    template <class Int>
    IMPASTO_PORTABLE TapRange<Int> within(Int output, Int begin, Int end) const {
      const Int start = output * stride + origin;
      const auto taps_before = [&](Int position) {
        return std::min<Int>(divide_up(std::max<Int>(position - start, 0), dilation), taps);
      };
      const Int skipped = taps_before(begin);
      return {start + skipped * dilation, static_cast<int>(taps_before(end) - skipped)};
    }

    template <class Int>
    IMPASTO_PORTABLE int counted(Int output) const {
      return within(output, static_cast<Int>(counted_begin), static_cast<Int>(counted_end)).count;
    }
  };

  Kind kind = Kind::Max;
  View input;
  Axis rows;
  Axis columns;
  View output;
};

/// Separable resampling of [batch, row, column, channel]. The filter tables encode every interpolation mode
/// and coordinate transform.
struct Resample {
  /// The filter table of one axis. Output `o` is the sum over `k < taps` of `weights[o * taps + k] *
  /// input[positions[o * taps + k]]`.
  struct Axis {
    int taps = 1;
    std::vector<std::int32_t> positions;
    std::vector<float> weights;
  };

  View input;  ///< The input may be uint8 if the back end accepts that.
  Axis rows;
  Axis columns;
  View output;
  /// Whether `impasto.Shade` is fused in. The input then has RGBA followed by a factor for each of those
  /// channels, and the output is their products, rounded into dense uint8. Only fusion sets it.
  bool shades = false;
};

/// Returns the expression of `impasto.Shade`: the product of two inputs, rounded and clamped to 0..255.
Expr shading_expr();

/// Bilinear or nearest sampling of [batch, row, column, channel] at computed coordinates, like PyTorch's
/// `grid_sample`.
struct GridSample {
  View input;
  View grid;  ///< The normalised coordinates, as [batch, output row, output column, 2], with x before y.
  SampleAxis rows;
  SampleAxis columns;
  View output;

  /// A coordinate as the affine sum `offset + factors[0] * terms[0] + ...`, whose terms are views of [batch,
  /// output row, output column].
  struct Coordinate {
    static constexpr int kMaxTerms = 2;

    std::vector<View> terms;
    std::vector<float> factors;
    float offset = 0;
  };
  /// The x and y coordinates, which replace `grid` if fusion has set them.
  std::vector<Coordinate> coordinates;
};

using Primitive = std::variant<Convolution, Elementwise, Pad, Concat, Gather, Scatter, OneHot, TopK, Random,
                               Reduce, InstanceNormStats, LayerNorm, Softmax, MatMul, Attention,
                               ChannelAttention, Pool, Resample, GridSample, ConvBackwardWeights>;

/// These return the views that a primitive reads, and the views that it writes.
std::vector<View*> inputs_of(Primitive& primitive);
std::vector<View*> outputs_of(Primitive& primitive);
std::vector<const View*> inputs_of(const Primitive& primitive);
std::vector<const View*> outputs_of(const Primitive& primitive);
/// Returns the inputs and then the outputs.
std::vector<View*> views_of(Primitive& primitive);

/// Describes a primitive for profiles, as in "conv 3x3 64>64 480x270, prelu".
std::string describe(const Primitive& primitive);
/// Returns the FLOPs of the direct algorithm. A multiply-add counts as two.
double flop_count(const Primitive& primitive);

/// Makes one visitor for `std::visit` out of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace impasto
