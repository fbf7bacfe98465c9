#include "passes/lowering/operators/masked_assignment.h"

#include <algorithm>
#include <array>

#include "graph/operations/movement.h"
#include "passes/lowering/expansion.h"

namespace impasto::lowering {
namespace {

// clang-format off
constexpr auto kElementwiseOperators = std::to_array<std::string_view>({
    "Abs", "Add", "Atan", "Cast", "Ceil", "Clip", "Cos", "Div", "Equal", "Exp", "Floor", "Greater",
    "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Log", "Max", "Min", "Mod", "Mul", "Neg", "Pow",
    "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sin", "Sqrt", "Sub", "Tanh", "Where"});
// clang-format on

/// Returns `mask`, if the second input lists its true elements as `Transpose(NonZero(mask))`.
std::optional<Value> mask_of_indices(const Call& call) {
  const std::optional<Call> rows = call.origin(1, "Transpose");
  const std::optional<Call> nonzero = rows ? rows->origin(0, "NonZero") : std::nullopt;
  if (!nonzero || nonzero->is_data_dependent(0) || rows->integers("perm", Shape{1, 0}) != Shape{1, 0})
    return std::nullopt;
  return nonzero->input(0).type == DataType::Bool ? std::optional(nonzero->input(0)) : std::nullopt;
}

/// Returns the node that computes the updates. Exporters flatten those, and either expand them to the number
/// of indices first or cut them to it afterwards. Neither changes a list that has this length already.
std::optional<Call> origin_of_updates(const Call& scatter) {
  std::optional<Call> node = scatter.origin(2);
  const auto skip = [&](std::string_view op) {
    const bool skips = node && node->op() == op && !node->has_input(4);  // That input has a slice's steps.
    if (const std::optional<Call> earlier = skips ? node->origin(0) : std::nullopt) node.emplace(*earlier);
    return skips;
  };
  const bool is_cut = skip("Slice");
  skip("Reshape");
  if (!is_cut) skip("Expand");
  return node;
}

/// Lowers an expression of masked elements on all elements instead.
class Unmasker {
 public:
  explicit Unmasker(Value mask) : mask_(std::move(mask)) {}

  std::optional<Value> lower(const std::optional<Call>& node) {
    if (!node || ++visits_ > kMaxVisits) return std::nullopt;
    if (node->op() == "GatherND") return source_of(*node);
    if (std::ranges::count(kElementwiseOperators, node->op()) == 0) return std::nullopt;
    std::vector<std::optional<Value>> inputs(node->input_count());
    for (int index = 0; index < node->input_count(); ++index) {
      if (!node->has_input(index)) continue;
      if (node->is_data_dependent(index)) {
        inputs[index] = lower(node->origin(index));
      } else if (node->input(index).count() == 1) {
        inputs[index] = reshape(node->input(index), {});
      }
      if (!inputs[index]) return std::nullopt;
    }
    return lower_as(*node, node->op(), inputs, node->attributes(), node->opset());
  }

 private:
  static constexpr int kMaxVisits = 256;  ///< This bounds the recursion.

  /// Returns `y`, if the node is `y[mask]`. Its mask may cover the leading axes alone, if those of all other
  /// gathers do too.
  std::optional<Value> source_of(const Call& gather) {
    std::optional<Value> mask = mask_of_indices(gather);
    if (!mask || gather.integer("batch_dims", 0) != 0 || gather.is_data_dependent(0)) return std::nullopt;
    if (!gathered_rank_) gathered_rank_ = mask->rank();
    if (mask->rank() != *gathered_rank_ || mask->rank() > mask_.rank()) return std::nullopt;
    for (int axis = mask->rank(); axis < mask_.rank(); ++axis) {
      mask->shape.push_back(mask_.shape[axis]);
      mask->strides.push_back(0);
    }
    const Value& source = gather.input(0);
    return source.shape == mask_.shape && same_elements(*mask, mask_) ? std::optional(source) : std::nullopt;
  }

  Value mask_;
  std::optional<int> gathered_rank_;
  int visits_ = 0;
};

}  // namespace

std::optional<Value> masked_assignment(const Call& scatter) {
  const std::optional<Value> mask = scatter.is_data_dependent(1) ? mask_of_indices(scatter) : std::nullopt;
  if (!mask || mask->shape != scatter.input(0).shape) return std::nullopt;
  const std::optional<Value> values = Unmasker(*mask).lower(origin_of_updates(scatter));
  if (!values) return std::nullopt;
  return lower_as(scatter, "Where", {mask, values, scatter.input(0)});
}

}  // namespace impasto::lowering
