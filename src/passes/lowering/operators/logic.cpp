// Comparisons, logical and bitwise operators, and Where.
#include <array>
#include <limits>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

template <Op op>
Value compare(const Call& call) {
  return map(op, call.input(0), call.input(1));
}

template <Op op>
Value compare_swapped(const Call& call) {
  return map(op, call.input(1), call.input(0));
}

const Value& booleans(const Call& call, int index) {
  const Value& x = call.input(index);
  if (x.type != DataType::Bool) fail("it takes booleans, not {}", name_of(x.type));
  return x;
}

template <Op op>
Value connect(const Call& call) {
  return map(op, booleans(call, 0), booleans(call, 1));
}

Value exclusive_or(const Call& call) { return logical_not(connect<Op::Equal>(call)); }

Value negation(const Call& call) { return logical_not(booleans(call, 0)); }

const Value& integers(const Call& call, int index) {
  const Value& x = call.input(index);
  if (is_float(x.type) || x.type == DataType::Bool) fail("it takes integers, not {}", name_of(x.type));
  return x;
}

template <Op op>
Value bitwise(const Call& call) {
  return map(op, integers(call, 0), integers(call, 1));
}

/// Lowers BitwiseNot as `-x - 1`, which holds in two's complement for unsigned types too.
Value complement(const Call& call) { return map(Op::Neg, integers(call, 0)) - 1; }

/// Whether the node is PyTorch's `softplus`, which passes `x` itself above a threshold. From 17 on, the two
/// are equal in float32.
bool is_softplus_with_threshold(const Call& call) {
  const std::optional<Call> test = call.origin(0, "Greater");
  const std::optional<Call> softplus = call.origin(2, "Softplus");
  const Value& x = call.input(1);
  return test && softplus && x.type == DataType::Float32 && test->input(0) == x && softplus->input(0) == x &&
         call.input(0).shape == x.shape && as_number(test->input(1)) >= 17;
}

/// Lowers Where. PyTorch exports each attention with a NaN guard, which becomes the one operation that fusion
/// matches.
Value where(const Call& call) {
  if (is_softplus_with_threshold(call)) return call.input(2);
  const std::optional<Call> test = call.origin(0, "IsNaN");
  const Value& x = call.input(2);
  if (test && test->input(0) == x && call.input(1).rank() == 0 && as_number(call.input(1)) == 0)
    return map(Op::NanToZero, x);
  return select(call.input(0), call.input(1), x);
}

Value is_nan(const Call& call) { return logical_not(map(Op::Equal, call.input(0), call.input(0))); }

Value is_inf(const Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value& x = call.input(0);
  const bool positive = call.flag("detect_positive", true);
  const bool negative = call.flag("detect_negative", true);
  if (positive && negative) return map(Op::Equal, map(Op::Abs, x), kInfinity);
  if (positive || negative) return map(Op::Equal, x, positive ? kInfinity : -kInfinity);
  return filled(call.builder(), DataType::Bool, x.shape, 0);
}

constexpr auto kLogicOperators = std::to_array<Operator>({
    {"And", 1, 2, "", connect<Op::Min>},
    {"BitwiseAnd", 18, 2, "", bitwise<Op::BitAnd>},
    {"BitwiseNot", 18, 1, "", complement},
    {"BitwiseOr", 18, 2, "", bitwise<Op::BitOr>},
    {"BitwiseXor", 18, 2, "", bitwise<Op::BitXor>},
    {"Equal", 1, 2, "", compare<Op::Equal>},
    {"Greater", 1, 2, "", compare_swapped<Op::Less>},
    {"GreaterOrEqual", 12, 2, "", compare_swapped<Op::LessEqual>},
    {"IsInf", 10, 1, "detect_negative detect_positive", is_inf},
    {"IsNaN", 9, 1, "", is_nan},
    {"Less", 1, 2, "", compare<Op::Less>},
    {"LessOrEqual", 12, 2, "", compare<Op::LessEqual>},
    {"Not", 1, 1, "", negation},
    {"Or", 1, 2, "", connect<Op::Max>},
    {"Where", 9, 3, "", where},
    {"Xor", 1, 2, "", exclusive_or},
});

}  // namespace

Operators logic_operators() { return kLogicOperators; }

}  // namespace impasto::lowering
