#include "passes/lowering/operators/decomposed_norms.h"

#include <algorithm>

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

}  // namespace

std::vector<int> reduced_axes(const Call& reduction) {
  const int rank = reduction.input(0).rank();
  std::vector<int> axes = resolve_axes(reduction.list("axes", 1).value_or(Shape{}), rank);
  std::ranges::sort(axes);
  return axes.empty() && !reduction.flag("noop_with_empty_axes") ? axis_range(0, rank) : axes;
}

std::optional<Value> input_of_variance(const Call& mean) {
  const std::optional<Call> product = mean.origin(0, "Mul");
  const std::optional<Call> square = product ? product : mean.origin(0, "Pow");
  if (!square || (product ? square->input(0) != square->input(1) : as_number(square->input(1)) != 2))
    return std::nullopt;
  std::optional<Value> x = before_centering(*square, 0, reduced_axes(mean));
  return x && x->shape == mean.input(0).shape ? x : std::nullopt;
}

std::optional<Value> decomposed_layer_norm(const Call& division) {
  const std::optional<Call> root = division.origin(1, "Sqrt");
  const std::optional<Call> sum = root ? root->origin(0, "Add") : std::nullopt;
  const std::optional<Call> variance = sum ? sum->origin(0, "ReduceMean") : std::nullopt;
  if (!variance || !variance->flag("keepdims", true)) return std::nullopt;
  const std::optional<double> epsilon = as_number(sum->input(1));
  const std::vector<int> axes = reduced_axes(*variance);
  const std::optional<Value> x = input_of_variance(*variance);
  if (!x || !epsilon || axes.size() != 1 || x->type != DataType::Float32 ||
      division.input(1).shape != sum->input(0).shape || before_centering(division, 0, axes) != x) {
    return std::nullopt;
  }
  return layer_norm(*x, axes[0], true, static_cast<float>(*epsilon));
}

}  // namespace impasto::lowering
