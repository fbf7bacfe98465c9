#include "passes/lowering/operators/decomposed_norms.h"

#include <algorithm>
#include <utility>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"

namespace impasto::lowering {
namespace {

/// Returns `x`, if the input at `index` is `x - mean(x)` with the mean over `axes`.
std::optional<Value> before_centering(const Call& call, int index, const std::vector<int>& axes) {
  const std::optional<Call> difference = call.origin(index, "Sub");
  const std::optional<Call> mean = difference ? difference->origin(1, "ReduceMean") : std::nullopt;
  if (!mean || !mean->flag("keepdims", true) || reduced_axes(*mean) != axes) return std::nullopt;
  const Value& x = difference->input(0);
  return x == mean->input(0) ? std::optional(x) : std::nullopt;
}

/// Returns the node that squares its first input into the input of `mean`.
std::optional<Call> square_before(const Call& mean) {
  if (std::optional<Call> product = mean.origin(0, "Mul"))
    return product->input(0) == product->input(1) ? product : std::nullopt;
  const std::optional<Call> power = mean.origin(0, "Pow");
  return power && as_number(power->input(1)) == 2 ? power : std::nullopt;
}

/// Returns the `Sqrt` whose reciprocal is the input at `index`, as exporters write `rsqrt`.
std::optional<Call> root_of_reciprocal(const Call& call, int index) {
  if (const std::optional<Call> reciprocal = call.origin(index, "Reciprocal"))
    return reciprocal->origin(0, "Sqrt");
  const std::optional<Call> quotient = call.origin(index, "Div");
  return quotient && as_number(quotient->input(0)) == 1 ? quotient->origin(1, "Sqrt") : std::nullopt;
}

/// Returns the `ReduceMean` that gives the first input. A reshape and a broadcast may restore its reduced
/// axis.
std::optional<Call> mean_before(const Call& call) {
  const std::optional<Call> expansion = call.origin(0, "Expand");
  const std::optional<Call> reshape = expansion.value_or(call).origin(0, "Reshape");
  return reshape.value_or(expansion.value_or(call)).origin(0, "ReduceMean");
}

/// Lowers `call`, which divides its input at `index` by the result of `root`, as a layer norm if it is one.
std::optional<Value> as_layer_norm(const Call& call, int index, const std::optional<Call>& root) {
  // A norm reads each line in one task, so separate reductions are better for lines as long as an image.
  constexpr std::int64_t kMaxLength = 8192;
  const std::optional<Call> sum = root ? root->origin(0, "Add") : std::nullopt;
  if (!sum) return std::nullopt;
  const std::optional<double> epsilon = as_number(sum->input(1));
  const std::optional<Call> mean = mean_before(*sum);
  const std::optional<Call> square = mean ? square_before(*mean) : std::nullopt;
  if (!epsilon || !square) return std::nullopt;

  const Value& dividend = call.input(index);
  const std::vector<int> axes = reduced_axes(*mean);
  if (axes.size() != 1 || dividend.type != DataType::Float32 || dividend.shape != mean->input(0).shape)
    return std::nullopt;
  Shape reduced = dividend.shape;
  if (std::exchange(reduced[axes[0]], 1) > kMaxLength || sum->input(0).shape != reduced ||
      call.input(1 - index).shape != reduced)
    return std::nullopt;
  const std::optional<Value> x = input_of_variance(*mean);
  const bool keeps_mean = x == dividend;
  const bool centers = x && (keeps_mean || before_centering(call, index, axes) == x);
  if (!centers && square->input(0) != dividend) return std::nullopt;
  return layer_norm(centers ? *x : dividend, axes[0], centers, static_cast<float>(*epsilon), keeps_mean);
}

}  // namespace

std::vector<int> reduced_axes(const Call& reduction) {
  const int rank = reduction.input(0).rank();
  std::vector<int> axes = resolve_axes(reduction.list("axes", 1).value_or(Shape{}), rank);
  std::ranges::sort(axes);
  return axes.empty() && !reduction.flag("noop_with_empty_axes") ? axis_range(0, rank) : axes;
}

std::optional<Value> input_of_variance(const Call& mean) {
  const std::optional<Call> square = square_before(mean);
  if (!square) return std::nullopt;
  std::optional<Value> x = before_centering(*square, 0, reduced_axes(mean));
  return x && x->shape == mean.input(0).shape ? x : std::nullopt;
}

std::optional<Value> decomposed_layer_norm(const Call& call) {
  if (call.op() == "Div") return as_layer_norm(call, 0, call.origin(1, "Sqrt"));
  for (const int index : {0, 1}) {
    if (std::optional<Value> norm = as_layer_norm(call, index, root_of_reciprocal(call, 1 - index)))
      return norm;
  }
  return std::nullopt;
}

}  // namespace impasto::lowering
