// Element-wise arithmetic, reductions, norms and matrix multiplication. Operands broadcast by NumPy's rule.
#pragma once

#include <initializer_list>

#include "graph/program_builder.h"

namespace impasto {

/// An argument of an element-wise operation: a tensor value or a literal number.
struct Operand {
  Operand(const Value& given) : value(&given) {}
  Operand(double given) : number(given) {}

  const Value* value = nullptr;
  double number = 0;
};

/// Emits one element-wise step in the compute type for `as`, whatever the types of the operands. At least one
/// operand must be a value.
Value compute(Op op, std::initializer_list<Operand> operands, DataType as, DataType result);

/// These emit one element-wise step on operands of one type. Comparisons return booleans.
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

/// Returns the type in which programs compute `type`: float16 becomes float32.
inline DataType working_type(DataType type) { return type == DataType::Float16 ? DataType::Float32 : type; }
/// Converts to `working_type(type)`. In a conversion to an integer type, floats truncate and integers wrap.
Value cast(const Value& x, DataType type);
/// Converts for the primitives that take only float32. Throws unless `x` has a floating-point type.
Value to_float32(const Value& x);
void require_same_type(const View& a, const View& b);

/// Reduces `x` along `axes`, which remain with extent 1 (`keepdims`).
Value reduce(Reduce::Kind kind, const Value& x, const std::vector<int>& axes);
Value softmax(const Value& x, int axis);
/// Emits a `LayerNorm` along `axis`, without gamma or beta. `x` is float32.
Value layer_norm(const Value& x, int axis, bool centers, float epsilon, bool keeps_mean = false);
/// Multiplies like NumPy's `matmul`. `right` may be a float16 constant.
Value matmul(const Value& left, const Value& right);

}  // namespace impasto
