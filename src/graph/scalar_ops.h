// The operations of element-wise expressions, and their scalar definitions.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/portable.h"

namespace impasto {

/// A scalar operation. Comparisons return 1 or 0. `Max` and `Min` may drop or propagate a NaN, as the
/// device's instructions do.
enum class Op : std::uint8_t {
  // Unary operations.
  Identity,
  Abs,
  Neg,
  Sign,
  Floor,
  Ceil,
  Round,  ///< Rounds to nearest, with ties to even.
  Trunc,
  NanToZero,
  Sqrt,
  Exp,
  Log,
  Sigmoid,
  Tanh,
  Erf,
  Softplus,
  Sin,
  Cos,
  Gelu,  ///< Only fusion creates `Gelu`, `Silu` and `Mish`, from their decomposed forms.
  Silu,
  Mish,
  // Binary operations.
  Add,
  Sub,
  Mul,
  Div,  ///< Integer division truncates towards zero, and gives 0 for a divisor of zero.
  Min,
  Max,
  Pow,
  PRelu,      ///< Gives `a * b` where `a` is negative, and else `a`.
  Remainder,  ///< The result has the sign of `a`.
  Equal,
  Less,
  LessEqual,
  BitAnd,  ///< The three bitwise operations take only integers.
  BitOr,
  BitXor,
  // Ternary operations.
  Select,  ///< Gives `b` where `a` is not zero, and else `c`.
};

IMPASTO_PORTABLE constexpr int arity(Op op) { return op < Op::Add ? 1 : op < Op::Select ? 2 : 3; }

namespace scalar_detail {

template <class T>
IMPASTO_PORTABLE T apply_float(Op op, T a, T b) {
  switch (op) {
    case Op::Abs: return std::abs(a);
    case Op::Neg: return -a;
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::rint(a);
    case Op::Trunc: return std::trunc(a);
    case Op::NanToZero: return std::isnan(a) ? 0 : a;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Softplus: return (a > 0 ? a : 0) + std::log1p(std::exp(-std::abs(a)));
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Gelu: return a / 2 * std::erfc(a * static_cast<T>(-0.70710678118654752));
    case Op::Silu: return a / (1 + std::exp(-a));
    case Op::Mish: return a * std::tanh(std::log1p(std::exp(a)));
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    case Op::PRelu: return a < 0 ? a * b : a;
    case Op::Remainder: return std::fmod(a, b);
    default: return a;
  }
}

template <class T>
IMPASTO_PORTABLE constexpr bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>)
    return value < 0;
  else
    return false;
}

template <class T>
IMPASTO_PORTABLE T integer_power(T base, T exponent) {
  const bool is_unit = base == 1 || (is_negative(base) && base + 1 == 0);
  if (is_negative(exponent) && !is_unit) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

/// Applies an operation to integers. It computes in uint64, where overflow wraps.
template <class T>
IMPASTO_PORTABLE T apply_integer(Op op, T a, T b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  const bool by_minus_one = is_negative(b) && y + 1 == 0;  // INT_MIN divided by -1 would trap.
  switch (op) {
    case Op::Abs: return static_cast<T>(is_negative(a) ? 0 - x : x);
    case Op::Neg: return static_cast<T>(0 - x);
    case Op::Add: return static_cast<T>(x + y);
    case Op::Sub: return static_cast<T>(x - y);
    case Op::Mul: return static_cast<T>(x * y);
    case Op::Div: return b == 0 ? 0 : by_minus_one ? static_cast<T>(0 - x) : a / b;
    case Op::Pow: return integer_power(a, b);
    case Op::PRelu: return static_cast<T>(is_negative(a) ? x * y : x);
    case Op::Remainder: return b == 0 || by_minus_one ? 0 : a % b;
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    default: return a;
  }
}

}  // namespace scalar_detail

/// Applies an operation to scalars. `T` is float, double, `std::int64_t` or `std::uint64_t`. Arguments past
/// the arity are ignored. Integers have no transcendental operations.
template <class T>
IMPASTO_PORTABLE T apply_op(Op op, T a, T b = 0, T c = 0) {
  switch (op) {
    case Op::Sign: return a > 0 ? T{1} : scalar_detail::is_negative(a) ? static_cast<T>(-1) : a;
    case Op::Min: return b < a ? b : a;
    case Op::Max: return a < b ? b : a;
    case Op::Equal: return a == b ? 1 : 0;
    case Op::Less: return a < b ? 1 : 0;
    case Op::LessEqual: return a <= b ? 1 : 0;
    case Op::Select: return a != 0 ? b : c;
    default:
      if constexpr (std::is_floating_point_v<T>)
        return scalar_detail::apply_float(op, a, b);
      else
        return scalar_detail::apply_integer(op, a, b);
  }
}

}  // namespace impasto
