// The primitives that all operators lower to, and that back ends implement.
//
// A back end runs every primitive on views of any strides. Outputs are never empty and overlap no input.
// Unless a primitive says otherwise its views are float32, or float16 where the back end asked for that.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/convolution.h"

namespace impasto {

/// Evaluates `formula` on views of one shape and of any types. With no instructions it is a strided copy,
/// which between equal types keeps every bit.
struct Elementwise {
  Formula formula;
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

/// `output[i] = data[i + indices[i] * axis_stride]`, on views of one shape: `data` is broadcast along the
/// axes that the indices stand for. A negative index counts from `axis_extent`; one still outside is clamped.
/// Of any type, with int32 or int64 indices.
struct Gather {
  View data;
  View indices;
  std::int64_t axis_extent = 0;
  std::int64_t axis_stride = 0;
  View output;
};

/// Combines `input` along the axes on which `output`, of the same rank, has extent 1. Of any type.
struct Reduce {
  enum class Kind : std::uint8_t { Sum, Mean, Product, Min, Max };

  Kind kind = Kind::Sum;
  View input;
  View output;
};

/// The factors of an instance norm. Applying them is an element-wise step, or part of a convolution's load.
struct Normalize {
  View input;  ///< [batch, row, column, channel]
  NormFactors factors;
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

/// Pooling over [batch, row, column, channel]. Taps outside the input are left out.
struct Pool {
  enum class Kind : std::uint8_t { Max, Average };

  /// Output `o` covers the inputs at `o * stride + origin + k * dilation`, for `k < taps`.
  struct Axis {
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int origin = 0;
    /// An average divides by the number of taps in this range of positions, which may include padding.
    std::int64_t counted_begin = 0;
    std::int64_t counted_end = 0;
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

  View input;
  Axis rows;
  Axis columns;
  View output;
};

using Primitive = std::variant<Convolution, Elementwise, Pad, Concat, Gather, Reduce, Normalize, Softmax,
                               MatMul, Pool, Resample>;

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
