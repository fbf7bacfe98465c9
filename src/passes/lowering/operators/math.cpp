// Arithmetic and the elementary functions.
#include <array>
#include <numbers>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/decomposed_norms.h"
#include "passes/lowering/operators/normalization.h"

namespace impasto::lowering {
namespace {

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

template <Op op>
Value norm_or_binary(const Call& call) {
  if (std::optional<Value> normalized = decomposed_layer_norm(call)) return *normalized;
  return binary<op>(call);
}

Value add(const Call& call) {
  if (std::optional<Value> normalized = exported_affine_group_norm(call)) return *normalized;
  return binary<Op::Add>(call);
}

Value mean_of_inputs(const Call& call) { return variadic<Op::Add>(call) / call.input_count(); }

Value reciprocal(const Call& call) { return 1 / call.input(0); }

Value power(const Call& call) {
  const Value& base = call.input(0);
  const Value& exponent = call.input(1);
  if (const std::optional<double> number = as_number(exponent); number && exponent.rank() == 0) {
    if (*number == 2) return base * base;
    if (*number == 3) return base * base * base;
    if (*number == 0.5 && is_float(base.type)) return map(Op::Sqrt, base);
  }
  const DataType type = is_float(exponent.type) && !is_float(base.type) ? DataType::Float64 : base.type;
  return cast(compute(Op::Pow, {base, exponent}, type, type), base.type);
}

/// Lowers Mod. The result has the sign of the dividend if `fmod` is set, and else that of the divisor.
Value mod(const Call& call) {
  const Value& divisor = call.input(1);
  Value rest = map(Op::Remainder, call.input(0), divisor);
  if (call.flag("fmod") || is_unsigned(rest.type)) return rest;
  return select(map(Op::Less, map(Op::Sign, rest) * map(Op::Sign, divisor), 0), rest + divisor, rest);
}

Value tangent(const Call& call) { return map(Op::Sin, call.input(0)) / map(Op::Cos, call.input(0)); }

/// Returns `atan2(y, x)`, for `x >= 0`. The first guess is within 0.08, and each Newton step cubes the error.
Value angle_of(const Value& y, Operand x) {
  Value angle = y / (map(Op::Abs, y) + x) * (std::numbers::pi / 2);
  for (int step = 0; step < (y.type == DataType::Float64 ? 3 : 2); ++step) {
    const Value sine = map(Op::Sin, angle);
    const Value cosine = map(Op::Cos, angle);
    angle = angle - (sine * x - cosine * y) / (cosine * x + sine * y);
  }
  return angle;
}

Value arc_tangent(const Call& call) {
  constexpr double kAsGoodAsInfinite = 1e20;
  const Value& x = call.input(0);
  return angle_of(
      select(map(Op::Less, kAsGoodAsInfinite, map(Op::Abs, x)), map(Op::Sign, x) * kAsGoodAsInfinite, x), 1);
}

Value arc_sine(const Call& call) {
  const Value& x = call.input(0);
  return angle_of(x, map(Op::Sqrt, (1 - x) * (1 + x)));
}

Value arc_cosine(const Call& call) {
  const Value& x = call.input(0);
  return angle_of(map(Op::Sqrt, 1 - x), map(Op::Sqrt, 1 + x)) * 2;
}

Value hyperbolic_cosine(const Call& call) {
  const Value growth = map(Op::Exp, map(Op::Abs, call.input(0)));
  return growth * 0.5 + 0.5 / growth;
}

/// Computes sinh as `tanh * cosh`, because the difference of two exponentials cancels near zero.
Value hyperbolic_sine(const Call& call) { return map(Op::Tanh, call.input(0)) * hyperbolic_cosine(call); }

/// Computes `log(1 + x)`. Near zero, the ratio corrects the rounding of the sum.
Value log_one_plus(const Value& x) {
  const Value sum = 1 + x;
  const Value logarithm = map(Op::Log, sum);
  const Value corrected = select(map(Op::Equal, sum, 1), x, logarithm * (x / (sum - 1)));
  return select(map(Op::Less, x, 1), corrected, logarithm);
}

Value log_one_plus_input(const Call& call) { return log_one_plus(call.input(0)); }

/// `exp(x) - 1` equals `tanh(x / 2) * (exp(x) + 1)`, in which nothing cancels near zero.
Value exp_minus_one(const Call& call) {
  const Value& x = call.input(0);
  return map(Op::Tanh, x * 0.5) * (map(Op::Exp, x) + 1);
}

/// Returns `log(2x)` for large `x`, and else `nearby`. asinh and acosh both tend to that, and squaring a
/// large `x` would overflow.
Value inverse_hyperbolic(const Value& x, const Value& nearby) {
  return select(map(Op::Less, 1e9, x), map(Op::Log, x) + std::numbers::ln2, nearby);
}

Value inverse_hyperbolic_sine(const Call& call) {
  const Value x = map(Op::Abs, call.input(0));
  const Value square = x * x;
  return map(Op::Sign, call.input(0)) *
         inverse_hyperbolic(x, log_one_plus(x + square / (1 + map(Op::Sqrt, 1 + square))));
}

Value inverse_hyperbolic_cosine(const Call& call) {
  const Value& x = call.input(0);
  return inverse_hyperbolic(x, log_one_plus(x - 1 + map(Op::Sqrt, x - 1) * map(Op::Sqrt, x + 1)));
}

Value inverse_hyperbolic_tangent(const Call& call) {
  const Value x = map(Op::Abs, call.input(0));
  return map(Op::Sign, call.input(0)) * log_one_plus(x * 2 / (1 - x)) * 0.5;
}

constexpr auto kMathOperators = std::to_array<Operator>({
    {"Abs", 1, 1, "", unary<Op::Abs>},
    {"Acos", 7, 1, "", arc_cosine},
    {"Acosh", 9, 1, "", inverse_hyperbolic_cosine},
    {"Add", 1, 2, "", add},
    {"Asin", 7, 1, "", arc_sine},
    {"Asinh", 9, 1, "", inverse_hyperbolic_sine},
    {"Atan", 7, 1, "", arc_tangent},
    {"Atanh", 9, 1, "", inverse_hyperbolic_tangent},
    {"Ceil", 1, 1, "", unary<Op::Ceil>},
    {"Cos", 7, 1, "", unary<Op::Cos>},
    {"Cosh", 9, 1, "", hyperbolic_cosine},
    {"Div", 1, 2, "", norm_or_binary<Op::Div>},
    {"Erf", 9, 1, "", unary<Op::Erf>},
    {"Exp", 1, 1, "", unary<Op::Exp>},
    {"Expm1", 29, 1, "", exp_minus_one},
    {"Floor", 1, 1, "", unary<Op::Floor>},
    {"Log", 1, 1, "", unary<Op::Log>},
    {"Log1p", 29, 1, "", log_one_plus_input},
    {"Max", 1, Operator::kMany, "", variadic<Op::Max>},
    {"Mean", 1, Operator::kMany, "", mean_of_inputs},
    {"Min", 1, Operator::kMany, "", variadic<Op::Min>},
    {"Mod", 10, 2, "fmod", mod},
    {"Mul", 1, 2, "", norm_or_binary<Op::Mul>},
    {"Neg", 1, 1, "", unary<Op::Neg>},
    {"Pow", 1, 2, "", power},
    {"Reciprocal", 1, 1, "", reciprocal},
    {"Round", 11, 1, "", unary<Op::Round>},
    {"Sign", 9, 1, "", unary<Op::Sign>},
    {"Sin", 7, 1, "", unary<Op::Sin>},
    {"Sinh", 9, 1, "", hyperbolic_sine},
    {"Sqrt", 1, 1, "", unary<Op::Sqrt>},
    {"Sub", 1, 2, "", binary<Op::Sub>},
    {"Sum", 1, Operator::kMany, "", variadic<Op::Add>},
    {"Tan", 7, 1, "", tangent},
});

}  // namespace

Operators math_operators() { return kMathOperators; }

}  // namespace impasto::lowering
