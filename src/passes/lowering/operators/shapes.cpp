// Operators that read a shape, reshape a tensor, or fill a shape.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/normalization.h"

namespace impasto::lowering {
namespace {

Value identity(const Call& call) { return call.with_outputs({call.object(0)}); }

/// Lowers Dropout to an identity, even in a graph that was exported for training: noise would make video
/// flicker.
Value dropout(const Call& call) {
  const Value& x = call.input(0);
  if (call.has_input(2) && as_number(call.input(2)) != 0)
    call.builder().note(
        "the model asks for dropout as in training; it is left off, which keeps video steady");
  call.set_output(1, filled(call.builder(), call.opset() < 10 ? x.type : DataType::Bool, x.shape, 1));
  return x;
}

Value shape_of(const Call& call) {
  const Shape& shape = call.weights(0).shape;
  const std::int64_t rank = std::ssize(shape);
  const auto position = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = position(call.integer("start", 0));
  const std::int64_t end = std::max(position(call.integer("end", rank)), start);
  return int64_vector(call.builder(), std::span(shape).subspan(start, end - start));
}

Value size_of_input(const Call& call) {
  return filled(call.builder(), DataType::Int64, {}, static_cast<double>(call.weights(0).count()));
}

/// Lowers Reshape. In the new shape, 0 keeps the old extent and -1 is inferred.
Value reshape_input(const Call& call) {
  const Value& x = call.input(0);
  Shape shape = read_integers(call.input(1));
  for (int axis = 0; axis < std::ssize(shape) && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.shape[resolve_axis(axis, x.rank())];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const std::int64_t others = element_count(shape);
    *open = -1;
    if (others == 0 || x.count() % others != 0)
      fail("shape {} cannot become {}", to_string(x.shape), to_string(shape));
    *open = x.count() / others;
  }
  if (std::optional<Value> normalized = exported_group_norm(call, shape)) return *normalized;
  return reshape(x, shape);
}

Value flatten(const Call& call) {
  const Value& x = call.input(0);
  const int axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(x.rank(), 1);
  return reshape(x, {span_of(x.shape, 0, axis), span_of(x.shape, axis, x.rank())});
}

Value squeeze(const Call& call) {
  const Value& x = call.input(0);
  const std::vector<int> axes = resolve_axes(call.list("axes", 1).value_or(Shape{}), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_dropped = axes.empty() ? x.shape[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (is_dropped && x.shape[axis] != 1) fail("axis {} of the shape {} is not 1", axis, to_string(x.shape));
    if (!is_dropped) shape.push_back(x.shape[axis]);
  }
  return reshape(x, shape);
}

Value unsqueeze(const Call& call) {
  Value x = call.input(0);
  const std::optional<Shape> given = call.list("axes", 1);
  if (!given) fail("its axes are missing");
  std::vector<int> axes = resolve_axes(*given, x.rank() + static_cast<int>(given->size()));
  std::ranges::sort(axes);
  for (const int axis : axes) x = insert_axis(x, axis);
  return x;
}

Value expand_input(const Call& call) {
  const Value& x = call.input(0);
  return expand(x, broadcast_shapes(x.shape, read_integers(call.input(1))));
}

Value constant_of_shape(const Call& call) {
  const Value number = call.builder().constant(call.tensor("value", Tensor(DataType::Float32, {1})));
  return expand(cast(reshape(number, {}), number.type), read_integers(call.input(0)));
}

/// Lowers Range. The length is computed in int64 for integer inputs, so that large ones stay exact.
Value range(const Call& call) {
  const auto known = [&](int index) { return call.builder().known(reshape(call.input(index), {})); };
  const Value start = known(0);
  const Value step = known(2);
  const DataType wide = is_float(start.type) ? DataType::Float64 : DataType::Int64;
  const Value distance = cast(known(1), wide) - cast(start, wide);
  const Value stride = cast(step, wide);
  const Value steps =
      is_float(wide)
          ? map(Op::Ceil, distance / stride)
          : distance / stride + map(Op::Sign, map(Op::Remainder, distance, stride)) * map(Op::Sign, stride);
  const auto count = read_scalar<double>(steps);
  if (read_scalar<double>(step) == 0 || !std::isfinite(count) || count > kMaxElements)
    fail("its steps are too small for the distance {}", read_scalar<double>(distance));
  return cast(iota(call.builder(), static_cast<std::int64_t>(std::max(count, 0.0))), step.type) * step +
         start;
}

constexpr auto kShapeOperators = std::to_array<Operator>({
    {"ConstantOfShape", 9, 1, "value", constant_of_shape},
    {"Dropout", 7, 1, "ratio", dropout, 2},
    {"Dropout", 12, 3, "seed", dropout, 2},
    {"Expand", 8, 2, "", expand_input},
    {"Flatten", 1, 1, "axis", flatten},
    {"Identity", 1, 1, "", identity},
    {"Range", 11, 3, "stash_type=<type>", range},
    {"Reshape", 5, 2, "allowzero", reshape_input},
    {"Shape", 1, 1, "start end", shape_of},
    {"Size", 1, 1, "", size_of_input},
    {"Squeeze", 1, 1, "axes", squeeze},
    {"Squeeze", 13, 2, "", squeeze},
    {"Unsqueeze", 1, 1, "axes", unsqueeze},
    {"Unsqueeze", 13, 2, "", unsqueeze},
});

}  // namespace

Operators shape_operators() { return kShapeOperators; }

}  // namespace impasto::lowering
