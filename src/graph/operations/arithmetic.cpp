#include "graph/operations/arithmetic.h"

#include <algorithm>
#include <limits>

#include "base/elements.h"
#include "base/fail.h"
#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "graph/operations/layout.h"
#include "graph/operations/movement.h"

namespace impasto {
namespace {

/// Returns the compute type for elements of `type`. Booleans are exact in float32, where they can fuse with
/// the steps around them.
DataType arithmetic_for(DataType type) {
  if (type == DataType::Float64 || type == DataType::UInt64) return type;
  return is_float(type) || type == DataType::Bool ? DataType::Float32 : DataType::Int64;
}

DataType common_type(Operand a, Operand b) {
  if (a.value && b.value) require_same_type(*a.value, *b.value);
  return (a.value ? a.value : b.value)->type;
}

/// Whether the instruction returns its first argument unchanged.
bool is_neutral(const Instruction& instruction) {
  const auto& [op, arguments] = instruction;
  if (arguments[0] != ExprArg::input(0)) return false;
  if (op == Op::Add || op == Op::Sub) return arguments[1] == ExprArg::constant(0);
  return (op == Op::Mul || op == Op::Div || op == Op::Pow) && arguments[1] == ExprArg::constant(1);
}

/// Emits an element-wise step. Along an axis on which all inputs are broadcast, the result is computed once
/// and broadcast too.
Value emit_elementwise(Elementwise step, std::vector<Value> inputs, ProgramBuilder& builder, DataType type,
                       const Shape& shape) {
  Shape computed = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const auto varies = [&](const Value& input) { return varies_along(input, axis); };
    if (shape[axis] > 1 && std::ranges::none_of(inputs, varies)) computed[axis] = 1;
  }
  for (Value& input : inputs) {
    input.shape = computed;
    step.inputs.push_back(input);
  }
  const Value output =
      builder.allocate(type, computed, inputs.empty() ? AxisOrder{} : order_following(inputs, computed));
  step.output = output;
  builder.emit(std::move(step));
  return computed == shape ? output : expand(output, shape);
}

/// Returns the result of a reduction over no elements.
double empty_result(Reduce::Kind kind, DataType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (kind) {
    case Reduce::Kind::Sum: return 0;
    case Reduce::Kind::Product: return 1;
    case Reduce::Kind::Min: return kInfinity;
    case Reduce::Kind::Max: return type == DataType::Bool ? 0 : -kInfinity;
    default: return std::numeric_limits<double>::quiet_NaN();
  }
}

/// Lowers a GEMM with constant weights to a 1 x 1 convolution, whose pixels are the leading axes of `left`.
Value multiply_by_weights(const Value& left, const Value& weights) {
  const std::int64_t inputs = weights.shape[0];
  const std::int64_t outputs = weights.shape[1];
  Shape image = left.shape;
  for (; image.size() > 4; image.erase(image.begin())) image[1] *= image[0];
  image.insert(image.begin(), 4 - image.size(), 1);

  const Value layout = reshape(transpose(weights, {1, 0}), {1, outputs, 1, 1, inputs});
  Convolution conv;
  conv.filter = constant_weights(layout);
  const Value product = convolve(reshape(left, image), std::move(conv), image[Row], image[Column]);
  Shape shape = left.shape;
  shape.back() = outputs;
  return reshape(product, shape);
}

/// Multiplies operands that both have at least two axes.
Value multiply_matrices(const Value& left, const Value& right) {
  const std::int64_t rows = left.shape.end()[-2];
  const std::int64_t k = left.shape.back();
  const std::int64_t columns = right.shape.back();
  const Shape leading = broadcast_shapes({left.shape.begin(), left.shape.end() - 2},
                                         {right.shape.begin(), right.shape.end() - 2});
  const Shape shape = joined(leading, {rows, columns});
  ProgramBuilder& builder = *left.builder;
  if (k == 0 || element_count(shape) == 0) return filled(builder, left.type, shape, 0);
  if (!is_float(left.type)) {
    const Value terms = insert_axis(left, left.rank()) * insert_axis(right, right.rank() - 2);
    return reshape(reduce(Reduce::Kind::Sum, terms, {terms.rank() - 2}), shape);
  }
  const Value float_left = cast(left, DataType::Float32);
  if (builder.is_constant(right) && !builder.is_for_training() && right.count() == k * columns) {
    return cast(reshape(multiply_by_weights(float_left, reshape(right, {k, columns})), shape), left.type);
  }
  const Value output = builder.allocate(DataType::Float32, shape);
  builder.emit(MatMul{broadcast(float_left, joined(leading, {rows, k})),
                      broadcast(cast(right, DataType::Float32), joined(leading, {k, columns})), output});
  return cast(output, left.type);
}

}  // namespace

Value compute(Op op, std::initializer_list<Operand> operands, DataType as, DataType result) {
  ProgramBuilder* builder = nullptr;
  Shape shape;
  for (const Operand& operand : operands) {
    if (operand.value == nullptr) continue;
    builder = operand.value->builder;
    shape = broadcast_shapes(shape, operand.value->shape);
  }

  Instruction instruction{op};
  std::vector<Value> inputs;
  auto arg = instruction.arguments.begin();
  for (const Operand& operand : operands) {
    if (const std::optional<double> number = operand.value ? as_number(*operand.value) : operand.number) {
      *arg++ = ExprArg::constant(*number);
      continue;
    }
    Value input = expand(*operand.value, shape);
    const auto earlier = std::ranges::find_if(inputs, [&](const View& other) { return other == input; });
    *arg++ = ExprArg::input(static_cast<int>(earlier - inputs.begin()));
    if (earlier == inputs.end()) inputs.push_back(std::move(input));
  }

  Elementwise step{.arithmetic = arithmetic_for(as)};
  const bool is_copy = !inputs.empty() && (op == Op::Identity || is_neutral(instruction));
  if (is_copy && inputs[0].type == result) return inputs[0];
  if (!is_copy) step.expr.instructions = {instruction};
  return emit_elementwise(std::move(step), std::move(inputs), *builder, result, shape);
}

Value map(Op op, const Value& x) {
  if (op >= Op::Sqrt && !is_float(x.type)) fail("it takes floats, not {}", name_of(x.type));
  return compute(op, {x}, x.type, x.type);
}

Value map(Op op, Operand a, Operand b) {
  const DataType type = common_type(a, b);
  const bool compares = op == Op::Equal || op == Op::Less || op == Op::LessEqual;
  return compute(op, {a, b}, type, compares ? DataType::Bool : type);
}

Value select(const Value& condition, Operand if_true, Operand if_false) {
  if (condition.type != DataType::Bool) fail("its condition is {}, not bool", name_of(condition.type));
  const DataType type = common_type(if_true, if_false);
  return compute(Op::Select, {condition, if_true, if_false}, type, type);
}

Value cast(const Value& x, DataType type) {
  type = working_type(type);
  if (x.type == type) return x;
  // Fusion may remove the tensor between two steps, so the expression must do the rounding, and not the
  // store.
  if (type == DataType::Bool) return compute(Op::Select, {x, 1, 0}, x.type, type);
  if (is_float(type)) return compute(Op::Identity, {x}, type, type);
  if (is_float(x.type)) return compute(Op::Trunc, {x}, x.type, type);
  return compute(Op::Identity, {x}, x.type == DataType::UInt64 ? x.type : DataType::Int64, type);
}

Value to_float32(const Value& x) {
  if (!is_float(x.type)) fail("it takes floats, not {}", name_of(x.type));
  return cast(x, DataType::Float32);
}

void require_same_type(const View& a, const View& b) {
  if (working_type(a.type) != working_type(b.type)) {
    fail("its inputs have the different types {} and {}", name_of(a.type), name_of(b.type));
  }
}

Value reduce(Reduce::Kind kind, const Value& x, const std::vector<int>& axes) {
  Shape shape = x.shape;
  for (const int axis : axes) shape[axis] = 1;
  if (shape == x.shape) return x;
  if (x.count() == 0) return filled(*x.builder, x.type, shape, empty_result(kind, x.type));
  Value output = x.builder->allocate(x.type, shape, order_following({&x, 1}, shape));
  x.builder->emit(Reduce{kind, x, output});
  return output;
}

Value softmax(const Value& x, int axis) {
  const Value input = to_float32(x);
  const Value output = x.builder->allocate(input.type, x.shape, order_following({&input, 1}, x.shape));
  x.builder->emit(Softmax{move_axis(input, axis, x.rank() - 1), move_axis(output, axis, x.rank() - 1)});
  return cast(output, x.type);
}

Value layer_norm(const Value& x, int axis, bool centers, float epsilon, bool keeps_mean) {
  Value output = x.builder->allocate(x.type, x.shape, order_following({&x, 1}, x.shape));
  x.builder->emit(LayerNorm{.input = move_axis(x, axis, x.rank() - 1),
                            .centers = centers,
                            .epsilon = epsilon,
                            .output = move_axis(output, axis, x.rank() - 1),
                            .keeps_mean = keeps_mean});
  return output;
}

Value matmul(const Value& left, const Value& right) {
  if (left.rank() == 0 || right.rank() == 0 ||
      left.shape.back() != right.shape[std::max(right.rank() - 2, 0)]) {
    fail("shapes {} and {} cannot be multiplied", to_string(left.shape), to_string(right.shape));
  }
  require_same_type(left, right);
  const Value product = multiply_matrices(left.rank() == 1 ? insert_axis(left, 0) : left,
                                          right.rank() == 1 ? insert_axis(right, 1) : right);
  Shape shape = product.shape;
  if (left.rank() == 1) shape.erase(shape.end() - 2);
  if (right.rank() == 1) shape.pop_back();
  return reshape(product, shape);
}

}  // namespace impasto
