// Arithmetic and the elementary functions.
#include <array>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

template <Op op>
Value unary(const Call& call) {
  return map(op, call.input(0));
}

template <Op op>
Value binary(const Call& call) {
  return map(op, call.input(0), call.input(1));
}

template <Op op>
Value variadic(const Call& call) {
  Value result = call.input(0);
  for (int index = 1; index < call.input_count(); ++index) result = map(op, result, call.input(index));
  return result;
}

Value mean(const Call& call) { return variadic<Op::Add>(call) / call.input_count(); }

Value reciprocal(const Call& call) { return 1 / call.input(0); }

Value power(const Call& call) {
  const Value& base = call.input(0);
  const Value& exponent = call.input(1);
  if (const std::optional<double> number = as_number(exponent); number && exponent.rank() == 0) {
    if (*number == 2) return base * base;
    if (*number == 3) return base * base * base;
    if (*number == 0.5 && is_real(base.type)) return map(Op::Sqrt, base);
  }
  const DataType type = is_real(exponent.type) && !is_real(base.type) ? DataType::Float64 : base.type;
  return cast(compute(Op::Pow, {base, exponent}, type, type), base.type);
}

/// With the sign of the dividend if `fmod` is set, and else with that of the divisor.
Value mod(const Call& call) {
  const Value& divisor = call.input(1);
  Value rest = map(Op::Remainder, call.input(0), divisor);
  if (call.flag("fmod") || is_unsigned(rest.type)) return rest;
  return select(map(Op::Less, map(Op::Sign, rest) * map(Op::Sign, divisor), 0), rest + divisor, rest);
}

Value tangent(const Call& call) { return map(Op::Sin, call.input(0)) / map(Op::Cos, call.input(0)); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", 1, 1, "", unary<Op::Abs>},
    {"Add", 1, 2, "", binary<Op::Add>},
    {"Ceil", 1, 1, "", unary<Op::Ceil>},
    {"Cos", 7, 1, "", unary<Op::Cos>},
    {"Div", 1, 2, "", binary<Op::Div>},
    {"Erf", 9, 1, "", unary<Op::Erf>},
    {"Exp", 1, 1, "", unary<Op::Exp>},
    {"Floor", 1, 1, "", unary<Op::Floor>},
    {"Log", 1, 1, "", unary<Op::Log>},
    {"Max", 1, Operator::kMany, "", variadic<Op::Max>},
    {"Mean", 1, Operator::kMany, "", mean},
    {"Min", 1, Operator::kMany, "", variadic<Op::Min>},
    {"Mod", 10, 2, "fmod", mod},
    {"Mul", 1, 2, "", binary<Op::Mul>},
    {"Neg", 1, 1, "", unary<Op::Neg>},
    {"Pow", 1, 2, "", power},
    {"Reciprocal", 1, 1, "", reciprocal},
    {"Round", 11, 1, "", unary<Op::Round>},
    {"Sign", 9, 1, "", unary<Op::Sign>},
    {"Sin", 7, 1, "", unary<Op::Sin>},
    {"Sqrt", 1, 1, "", unary<Op::Sqrt>},
    {"Sub", 1, 2, "", binary<Op::Sub>},
    {"Sum", 1, Operator::kMany, "", variadic<Op::Add>},
    {"Tan", 7, 1, "", tangent},
});

}  // namespace

Operators math_operators() { return kOperators; }

}  // namespace impasto::lowering
