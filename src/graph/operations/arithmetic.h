// Element-wise arithmetic, sums and products. Operands broadcast by NumPy's rule.
#pragma once

#include <initializer_list>

#include "graph/program_builder.h"

namespace impasto {

/// A value or a number, as an argument.
struct Operand {
  Operand(const Value& given) : value(&given) {}
  Operand(double given) : number(given) {}

  const Value* value = nullptr;
  double number = 0;
};

/// One step in the arithmetic that serves the type `as`, whatever the types of the operands.
/// At least one of them is a value.
Value compute(Op op, std::initializer_list<Operand> operands, DataType as, DataType result);

/// One step on values of one type. Comparisons give booleans.
Value map(Op op, const Value& x);
Value map(Op op, Operand a, Operand b);
Value select(const Value& condition, Operand if_true, Operand if_false);

inline Value operator+(Operand a, Operand b) { return map(Op::Add, a, b); }
inline Value operator-(Operand a, Operand b) { return map(Op::Sub, a, b); }
inline Value operator*(Operand a, Operand b) { return map(Op::Mul, a, b); }
inline Value operator/(Operand a, Operand b) { return map(Op::Div, a, b); }
inline Value clamp(const Value& x, Operand low, Operand high) {
  return map(Op::Min, map(Op::Max, x, low), high);
}
inline Value logical_not(const Value& x) { return map(Op::Equal, x, 0); }

/// Programs compute float16 as float32.
inline DataType working_type(DataType type) { return type == DataType::Float16 ? DataType::Float32 : type; }
/// Converts to `working_type(type)`. Reals lose their fraction, and integers wrap.
Value cast(const Value& x, DataType type);
/// For the primitives that know only float32. Refuses what is not real.
Value to_float32(const Value& x);
void require_same_type(const View& a, const View& b);

/// The reduced axes stay, with extent 1.
Value reduce(Reduce::Kind kind, const Value& x, const std::vector<int>& axes);
Value softmax(const Value& x, int axis);
/// See `LayerNorm`. `x` is float32.
Value row_norm(const Value& x, int axis, bool centers, float epsilon);
/// NumPy's `matmul`. `right` may be a float16 constant.
Value matmul(const Value& left, const Value& right);

}  // namespace impasto
