// The primitives that all operators lower to, and that back ends implement.
//
// A back end runs every primitive on views of any strides. Outputs are never empty and overlap no input.
// Unless a primitive says otherwise its views are float32, or float16 where the back end asked for that.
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

/// Evaluates `expr` on views of one shape and of any types. With no instructions it is a strided copy,
/// which between equal types keeps every bit.
struct Elementwise {
  Expr expr;
  DataType arithmetic = DataType::Float32;  ///< Float32, Float64, Int64 or UInt64: inputs convert to it.
  std::vector<View> inputs;
  View output;
};

/// `output[i] = input[i - before]`, with the border rule outside the input. Of any type.
struct Pad {
  View input;
  Shape before;  ///< Per axis; not negative.
  Border border = Border::Constant;
  double constant = 0;
  View output;
};

/// Joins views along an axis. Back ends never see it: what no convolution absorbs becomes copies.
struct Concat {
  std::vector<View> inputs;
  int axis = 0;
  View output;
};

/// A negative index counts from the end, and one still outside is clamped.
IMPASTO_PORTABLE constexpr std::int64_t resolve_index(std::int64_t index, std::int64_t extent) {
  return std::clamp<std::int64_t>(index < 0 ? index + extent : index, 0, extent - 1);
}

/// `output[i] = data[i + indices[i] * axis_stride]`, on views of one shape: `data` is broadcast along the
/// axes that the indices stand for. Of any type, with int32 or int64 indices, which `resolve_index` reads.
struct Gather {
  View data;
  View indices;
  std::int64_t axis_extent = 0;
  std::int64_t axis_stride = 0;
  View output;
};

/// A copy of `data` in which `updates[i]` goes to `i`, with `indices[i]` as its position along `axis`.
/// Indices are as for `Gather`, and have the shape of `updates`. Of any one type. Updates of one element may
/// come in any order.
struct Scatter {
  View data;
  View indices;
  View updates;
  int axis = 0;
  std::optional<Op> combine;  ///< `Add`, `Mul`, `Min` or `Max`. Without one, an update replaces.
  View output;
};

/// `output[i, k, j] = values[1]` where `indices[i, k, j]` names the class `k`, and else `values[0]`. Of any
/// one type, with int32 or int64 indices.
struct OneHot {
  /// An index outside the classes names none.
  IMPASTO_PORTABLE static constexpr std::int64_t class_of(std::int64_t index, std::int64_t wrap) {
    return index < 0 ? index + wrap : index;
  }

  View indices;           ///< The same for all `k`.
  std::int64_t wrap = 0;  ///< Is added to negative indices.
  View values;
  View output;  ///< Dense.
};

/// The int64 positions of the largest or the smallest elements along the last axis, the most extreme first.
/// Equal ones keep their order, and NaN is the largest. Of any type.
struct TopK {
  View input;
  bool largest = true;
  View output;
};

/// `min(x * scale + shift, ceiling)`, for the numbers `x` of random.h.
struct Random {
  bool is_normal = false;
  std::uint64_t seed = 0;
  float scale = 1;
  float shift = 0;
  float ceiling = std::numeric_limits<float>::infinity();
  View run;     ///< One int64, which chooses a stretch of the seed's stream.
  View output;  ///< Dense float32, and all of its storage.
};

/// Combines `input` along the axes on which `output`, of the same rank, has extent 1. Of any type.
struct Reduce {
  enum class Kind : std::uint8_t { Sum, Mean, Product, Min, Max };

  Kind kind = Kind::Sum;
  View input;
  View output;
};

/// The factors of an instance norm. Applying them is an element-wise step, or part of a convolution's load.
struct InstanceNormStats {
  View input;  ///< [batch, row, column, channel]
  NormScaleShift factors;
};

/// A layer norm or, unless it `centers`, an RMS norm: along the last axis of views of one shape.
struct LayerNorm {
  View input;
  bool centers = true;
  float epsilon = 0;
  std::optional<View> gain;  ///< A dense float32 row.
  std::optional<View> bias;  ///< Likewise.
  View output;
};

/// Along the last axis of views of one shape.
struct Softmax {
  View input;
  View output;
};

/// [..., M, K] times [..., K, N] gives [..., M, N]. The leading axes have the same extents in all three.
struct MatMul {
  View left;
  View right;
  View output;
};

/// Matrices [..., token, channel] of an attention. With `indices`, the view has all tokens of an image, and
/// each matrix picks its own. That is how windows, shifts and overlaps cost no copies.
struct Tokens : View {
  Tokens(View view = {}) : View(std::move(view)) {}  // NOLINT(google-explicit-constructor)

  std::int64_t token_count() const { return indices ? indices->shape.back() : shape.end()[-2]; }

  /// int32 [..., token]: rows of the view. In an input, a negative one stands for zeros.
  std::optional<View> indices;
};

/// `softmax(scale * queries * keys^T + biases) * values`, without storing the scores. Only fusion makes it.
/// The leading axes have the same extents in all views.
struct Attention {
  static constexpr int kMaxBiases = 3;

  Tokens queries;  ///< [..., M, D]
  Tokens keys;     ///< [..., N, D]
  Tokens values;   ///< [..., N, E]
  float scale = 1;
  std::vector<View> biases;  ///< [..., M, N]
  bool zeroes_nan = false;   ///< A query whose softmax is NaN, as under a mask that hides all keys, gives 0.
  Tokens output;             ///< [..., M, E]
  /// float32 [...]: zero where the last bias is a matrix of zeros, as the masks of most shifted windows are.
  std::optional<View> mask_flags;
};

/// Attention between channels, as in Restormer: `values * softmax(temperature * Q^T * K)^T`, where `Q` and
/// `K` are the queries and keys with each channel scaled to unit length. Only fusion makes it.
struct ChannelAttention {
  Tokens queries;  ///< [..., token, D], like the next two and the output.
  Tokens keys;
  Tokens values;
  float min_length = 0;  ///< A shorter channel is divided by this instead.
  View temperature;      ///< [...]
  Tokens output;
};

/// Pooling over [batch, row, column, channel]. Taps outside the input are left out.
struct Pool {
  enum class Kind : std::uint8_t { Max, Average };

  template <class Int>
  struct Run {
    Int first;  ///< The position of the first tap.
    int count;
  };

  /// Output `o` covers the inputs at `o * stride + origin + k * dilation`, for `k < taps`.
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int origin = 0;
    /// An average divides by the number of taps in this range of positions, which may include padding.
    std::int64_t counted_begin = 0;
    std::int64_t counted_end = 0;

    /// The taps of one output that fall in a range of positions.
    template <class Int>
    IMPASTO_PORTABLE Run<Int> within(Int output, Int begin, Int end) const {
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

/// Separable resampling of [batch, row, column, channel]. Tables hold every mode and coordinate rule.
struct Resample {
  /// Output `o` is the sum over `k < taps` of `weights[o * taps + k] * input[positions[o * taps + k]]`.
  struct Axis {
    int taps = 1;
    std::vector<std::int32_t> positions;
    std::vector<float> weights;
  };

  View input;  ///< May be uint8, where the back end accepts that.
  Axis rows;
  Axis columns;
  View output;
  /// The input is RGBA and then a factor for each of those, and the output is their products, rounded into
  /// dense uint8. Only fusion sets it.
  bool shades = false;
};

/// The expression of the operator `impasto.Shade`: the product of two inputs, rounded and clamped to a byte.
Expr shading_expr();

/// Reads [batch, row, column, channel] at computed places.
struct GridSample {
  View input;
  View grid;  ///< [batch, output row, output column, 2]: the place across, and then the place down.
  SampleAxis rows;
  SampleAxis columns;
  View output;

  /// `offset + factors[0] * terms[0] + ...`, of views [batch, output row, output column].
  struct Coordinate {
    static constexpr int kMaxTerms = 2;

    std::vector<View> terms;
    std::vector<float> factors;
    float offset = 0;
  };
  /// If fusion has set these two, they take the place of the grid.
  std::vector<Coordinate> coordinates;
};

using Primitive = std::variant<Convolution, Elementwise, Pad, Concat, Gather, Scatter, OneHot, TopK, Random,
                               Reduce, InstanceNormStats, LayerNorm, Softmax, MatMul, Attention,
                               ChannelAttention, Pool, Resample, GridSample, ConvBackwardWeights>;

/// The views that a primitive reads, and those that it writes.
std::vector<View*> inputs_of(Primitive& primitive);
std::vector<View*> outputs_of(Primitive& primitive);
std::vector<const View*> inputs_of(const Primitive& primitive);
std::vector<const View*> outputs_of(const Primitive& primitive);

/// For people, such as "conv 3x3 64>64 480x270, prelu".
std::string describe(const Primitive& primitive);
/// The arithmetic of the plain method, where a multiplication and an addition count as two.
double flop_count(const Primitive& primitive);

/// Makes one visitor for `std::visit` out of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace impasto
