// Reductions, softmax and other operators along axes.
#include <algorithm>
#include <array>
#include <limits>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/decomposed_norms.h"

namespace impasto::lowering {
namespace {

using Kind = Reduce::Kind;
using Axes = std::vector<int>;

/// Drops the reduced axes, unless the node sets `keepdims`.
Value finished(const Call& call, const Value& result, const Axes& axes) {
  if (call.flag("keepdims", true)) return result;
  Shape shape;
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(result.shape[axis]);
  }
  return reshape(result, shape);
}

template <Value (*combine)(const Value&, const Axes&)>
Value reduction(const Call& call) {
  const Value& x = call.input(0);
  const Axes axes = reduced_axes(call);
  return finished(call, cast(combine(x, axes), x.type), axes);
}

template <Kind kind>
Value plain(const Value& x, const Axes& axes) {
  return reduce(kind, x, axes);
}

Value as_float(const Value& x) { return is_float(x.type) ? x : cast(x, DataType::Float64); }

Value l1(const Value& x, const Axes& axes) { return reduce(Kind::Sum, map(Op::Abs, x), axes); }

Value sum_square(const Value& x, const Axes& axes) { return reduce(Kind::Sum, x * x, axes); }

Value l2(const Value& x, const Axes& axes) { return map(Op::Sqrt, sum_square(as_float(x), axes)); }

Value log_sum(const Value& x, const Axes& axes) { return map(Op::Log, reduce(Kind::Sum, as_float(x), axes)); }

/// Computes log-sum-exp. The max is subtracted first, so that the exponentials cannot overflow.
Value log_sum_exp(const Value& x, const Axes& axes) {
  const Value floats = as_float(x);
  const Value largest = reduce(Kind::Max, floats, axes);
  const Value shift =
      select(map(Op::Less, map(Op::Abs, largest), std::numeric_limits<double>::infinity()), largest, 0);
  return log_sum(map(Op::Exp, floats - shift), axes) + shift;
}

/// Returns the variances as [batch, channel]. They are recovered from the scale of an instance norm, which
/// takes one pass over the image, or none after a convolution.
Value channel_variances(const Value& image) {
  constexpr float kEpsilon = 1e-12F;  // It keeps the scale of a constant channel finite.
  const auto row = [&](double number) {
    return filled(*image.builder, DataType::Float32, {image.shape[Channel]}, number);
  };
  const Value scale = instance_norm_stats(image, row(1), row(0), kEpsilon).scale;
  return map(Op::Max, 1 / (scale * scale) - kEpsilon, 0);
}

/// Lowers ReduceMean. The variance of a decomposed instance norm is matched and computed in one pass, which
/// saves two passes over the image.
Value reduce_mean(const Call& call) {
  const Axes axes = reduced_axes(call);
  const std::optional<Value> x = input_of_variance(call);
  const bool is_image = x && x->rank() == 4 && x->type == DataType::Float32 && x->count() > 0;
  if (!is_image || (axes != Axes{2, 3} && axes != Axes{1, 2})) return reduction<plain<Kind::Mean>>(call);
  Shape shape = x->shape;
  for (const int axis : axes) shape[axis] = 1;
  return finished(call, reshape(channel_variances(axes[0] == 2 ? to_image(*x) : *x), shape), axes);
}

/// Lowers CumSum as a Hillis-Steele scan: each round doubles the number of elements that a sum covers.
Value cumulative_sum(const Call& call) {
  Value x = call.input(0);
  const int axis = resolve_axis(read_scalar<std::int64_t>(call.input(1)), x.rank());
  const auto delayed = [&](std::int64_t distance) {
    Shape before(x.rank());
    Shape after(x.rank());
    before[axis] = call.flag("reverse") ? -distance : distance;
    after[axis] = -before[axis];
    return pad(x, before, after, Border::Constant);
  };
  if (call.flag("exclusive")) x = delayed(1);
  for (std::int64_t distance = 1; distance < x.shape[axis]; distance *= 2) x = x + delayed(distance);
  return x;
}

/// Returns the first or the last index along `axis` at which `x` has its min or max. The axis is kept.
Value position_of(Kind extreme, const Value& x, int axis, bool is_last) {
  const std::int64_t extent = x.shape[axis];
  if (extent == 0) fail("it searches an empty axis");
  const Value positions = along_axis(iota(*x.builder, extent), axis, x.rank());
  const Value is_extreme = map(Op::Equal, x, reduce(extreme, x, {axis}));
  const double elsewhere = is_last ? 0 : static_cast<double>(extent - 1);
  return reduce(is_last ? Kind::Max : Kind::Min, select(is_extreme, positions, elsewhere), {axis});
}

template <Kind extreme>
Value arg_extreme(const Call& call) {
  const int axis = call.axis(call.input(0).rank(), 0);
  return finished(call, position_of(extreme, call.input(0), axis, call.flag("select_last_index")), {axis});
}

/// Applies a softmax-like function. Before opset 13, the axis and all that follow it are flattened into one.
template <Value (*function)(const Value&, int)>
Value along_one_axis(const Call& call) {
  const Value& x = call.input(0);
  if (call.opset() >= 13) return function(x, call.axis(x.rank(), -1));
  const int axis = call.axis(x.rank(), 1);
  const Shape rows = joined({x.shape.begin(), x.shape.begin() + axis}, {span_of(x.shape, axis, x.rank())});
  return reshape(function(reshape(x, rows), axis), x.shape);
}

Value log_softmax(const Value& x, int axis) {
  const Value shifted = x - reduce(Kind::Max, x, {axis});
  return shifted - log_sum(map(Op::Exp, shifted), {axis});
}

Value hardmax(const Value& x, int axis) {
  const Value positions = along_axis(iota(*x.builder, x.shape[axis]), axis, x.rank());
  return cast(map(Op::Equal, positions, position_of(Kind::Max, x, axis, false)), x.type);
}

// Older opsets give the axes as an attribute, and newer ones as an input.
constexpr std::string_view kAxesAsAttribute = "axes keepdims";
constexpr std::string_view kAxesAsInput = "keepdims noop_with_empty_axes";

constexpr auto kReductionOperators = std::to_array<Operator>({
    {"ArgMax", 1, 1, "axis keepdims select_last_index", arg_extreme<Kind::Max>},
    {"ArgMin", 1, 1, "axis keepdims select_last_index", arg_extreme<Kind::Min>},
    {"CumSum", 11, 2, "exclusive reverse", cumulative_sum},
    {"Hardmax", 1, 1, "axis", along_one_axis<hardmax>},
    {"LogSoftmax", 1, 1, "axis", along_one_axis<log_softmax>},
    {"ReduceL1", 1, 1, kAxesAsAttribute, reduction<l1>},
    {"ReduceL1", 18, 2, kAxesAsInput, reduction<l1>},
    {"ReduceL2", 1, 1, kAxesAsAttribute, reduction<l2>},
    {"ReduceL2", 18, 2, kAxesAsInput, reduction<l2>},
    {"ReduceLogSum", 1, 1, kAxesAsAttribute, reduction<log_sum>},
    {"ReduceLogSum", 18, 2, kAxesAsInput, reduction<log_sum>},
    {"ReduceLogSumExp", 1, 1, kAxesAsAttribute, reduction<log_sum_exp>},
    {"ReduceLogSumExp", 18, 2, kAxesAsInput, reduction<log_sum_exp>},
    {"ReduceMax", 1, 1, kAxesAsAttribute, reduction<plain<Kind::Max>>},
    {"ReduceMax", 18, 2, kAxesAsInput, reduction<plain<Kind::Max>>},
    {"ReduceMean", 1, 1, kAxesAsAttribute, reduce_mean},
    {"ReduceMean", 18, 2, kAxesAsInput, reduce_mean},
    {"ReduceMin", 1, 1, kAxesAsAttribute, reduction<plain<Kind::Min>>},
    {"ReduceMin", 18, 2, kAxesAsInput, reduction<plain<Kind::Min>>},
    {"ReduceProd", 1, 1, kAxesAsAttribute, reduction<plain<Kind::Product>>},
    {"ReduceProd", 18, 2, kAxesAsInput, reduction<plain<Kind::Product>>},
    {"ReduceSum", 1, 1, kAxesAsAttribute, reduction<plain<Kind::Sum>>},
    {"ReduceSum", 13, 2, kAxesAsInput, reduction<plain<Kind::Sum>>},
    {"ReduceSumSquare", 1, 1, kAxesAsAttribute, reduction<sum_square>},
    {"ReduceSumSquare", 18, 2, kAxesAsInput, reduction<sum_square>},
    {"Softmax", 1, 1, "axis", along_one_axis<softmax>},
});

}  // namespace

Operators reduction_operators() { return kReductionOperators; }

}  // namespace impasto::lowering
