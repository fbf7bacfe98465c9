// Gradients of element-wise operations, concatenation, gather and scatter.
#include <numbers>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "train/gradients/rules.h"

namespace impasto::train {
namespace {

/// The gradient for each argument, or nothing where it is zero. Each is written as the output's gradient `g`
/// times a factor, in terms of the output `y` where possible. A convolution can then fuse it into its
/// epilogue, and the forward pass need not save the values before the activation.
using Partials = std::array<std::optional<Value>, 3>;

Value indicator(const Value& condition, const Value& like) { return cast(condition, like.type); }

Partials unary_partials(Op op, const Value& a, const Value& y, const Value& g) {
  switch (op) {
    case Op::Identity: return {g};
    case Op::Abs: return {g * map(Op::Sign, a)};
    case Op::Neg: return {map(Op::Neg, g)};
    case Op::NanToZero: return {select(map(Op::Equal, a, a), g, 0)};
    case Op::Sqrt: return {g * 0.5 / y};
    case Op::Exp: return {g * y};
    case Op::Log: return {g / a};
    case Op::Sigmoid: return {g * (y * (1 - y))};
    case Op::Tanh: return {g * (1 - y * y)};
    case Op::Erf: return {g * (map(Op::Exp, map(Op::Neg, a * a)) * (2 * std::numbers::inv_sqrtpi))};
    case Op::Softplus: return {g * map(Op::Sigmoid, a)};
    case Op::Sin: return {g * map(Op::Cos, a)};
    case Op::Cos: return {g * map(Op::Neg, map(Op::Sin, a))};
    default: return {};
  }
}

Partials binary_partials(Op op, const Value& a, const Value& b, const Value& y, const Value& g) {
  switch (op) {
    case Op::Add: return {g, g};
    case Op::Sub: return {g, map(Op::Neg, g)};
    case Op::Mul: return {g * b, g * a};
    case Op::Div: return {g / b, g * map(Op::Neg, y / b)};
    // On a tie, `Min` sends the gradient to its first argument and `Max` to its second, so min(x, 0) + max(x,
    // 0) has the derivative 1 at 0.
    case Op::Min: return {g * indicator(map(Op::LessEqual, a, b), g), g * indicator(map(Op::Less, b, a), g)};
    case Op::Max: return {g * indicator(map(Op::Less, b, y), g), g * indicator(map(Op::LessEqual, y, b), g)};
    case Op::Pow:
      return {g * (map(Op::Pow, a, b - 1) * b), g * select(map(Op::Less, 0, a), y * map(Op::Log, a), 0)};
    case Op::PRelu:
      return {g * select(map(Op::Less, 0, as_number(b) >= 0 ? y : a), 1, b), g * map(Op::Min, a, 0)};
    case Op::Remainder: return {g, g * map(Op::Neg, map(Op::Trunc, a / b))};
    default: return {};
  }
}

}  // namespace

void differentiate(const Elementwise& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  if (step.expr.is_identity()) return tape.add(step.inputs[0], g);

  const Instruction& instruction = step.expr.instructions[0];
  const auto argument = [&](int index) {
    const ExprArg& arg = instruction.arguments[index];
    return arg.kind == ExprArg::Kind::Number ? filled(*g.builder, g.type, {}, arg.number)
                                             : tape.value(step.inputs[arg.index]);
  };
  const Op op = instruction.op;
  const Value y = tape.value(step.output);
  Partials partials;
  if (op == Op::Select) {
    const Value condition = cast(argument(0), DataType::Bool);
    partials = {std::nullopt, select(condition, g, 0), select(condition, 0, g)};
  } else if (arity(op) == 2) {
    partials = binary_partials(op, cast(argument(0), g.type), cast(argument(1), g.type), y, g);
  } else {
    partials = unary_partials(op, cast(argument(0), g.type), y, g);
  }
  for (int index = 0; index < arity(op); ++index) {
    if (partials[index]) tape.add(argument(index), *partials[index]);
  }
}

void differentiate(const Concat& step, Tape& tape) {
  const Value g = tape.gradient(step.output);
  std::int64_t start = 0;
  for (const View& part : step.inputs) {
    tape.add(part, slice(g, step.axis, start, part.shape[step.axis]));
    start += part.shape[step.axis];
  }
}

void differentiate(const Gather& step, Tape& tape) {
  const Value given = cast(tape.value(step.indices), DataType::Int64);
  const auto extent = static_cast<double>(step.axis_extent);
  const Value indices = clamp(select(map(Op::Less, given, 0), given + extent, given), 0, extent - 1);
  tape.add_at(step.data.storage, tape.positions(step.data) + indices * static_cast<double>(step.axis_stride),
              tape.gradient(step.output));
}

void differentiate(const Scatter& step, Tape& tape) {
  if (step.combine.value_or(Op::Add) != Op::Add) fail("only a scatter that replaces or adds has a gradient");
  const Value g = tape.gradient(step.output);
  const Value indices = tape.value(step.indices);
  tape.add(step.updates, gather_elements(g, indices, step.axis));
  tape.add(step.data, step.combine
                          ? g
                          : scatter(g, indices, filled(*g.builder, g.type, indices.shape, 0), step.axis, {}));
}

}  // namespace impasto::train
