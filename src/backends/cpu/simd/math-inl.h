// Vectorised math functions. They are accurate to a few ULP for every float, including infinities and NaN.
#if defined(IMPASTO_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef IMPASTO_MATH_INL_H
#undef IMPASTO_MATH_INL_H
#else
#define IMPASTO_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

/// Evaluates a polynomial by Horner's method. The coefficients start with the constant term.
template <class... Higher>
HWY_INLINE Vector polynomial(Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

/// Computes `e^x` as `2^n * e^r`, with `|r| <= ln 2 / 2`. Results that are nearly denormal become zero.
HWY_INLINE Vector exp(Vector x) {
  // Adding this rounds to an integer, and leaves the biased exponent of `2^(n - 1)` in the lowest bits.
  const Vector rounder = splat(0x1.8p23F + 126);
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector n = shifted - rounder;
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Vector twice = polynomial(r, 2, 2, 1, 2.0F / 6, 2.0F / 24, 2.0F / 119.3F, 2.0F / 720);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  const Vector result = hn::IfThenZeroElse(x < splat(-86.9F), twice * hn::BitCast(kFloats, exponent));
  return hn::IfThenElse(x > splat(88.73F), splat(kInfinity), result);
}

/// Computes `e^x` for `x <= 0` as `2^n * 2^r`, in fewer steps than `exp`. Its absolute error is below 2e-7,
/// which suffices for the terms of a sum that includes `e^0`.
HWY_INLINE Vector exp_of_negative(Vector x) {
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vector r = hn::MulAdd(x, splat(1.44269504F), rounder - shifted);
  const Vector power =
      polynomial(r, 1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647273F);
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  return hn::IfThenZeroElse(x < splat(-86.9F), power * hn::BitCast(kFloats, exponent));
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

HWY_INLINE Vector tanh(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector far = splat(1) - splat(2) / (exp(magnitude + magnitude) + splat(1));
  const Vector near = x * polynomial(x * x, 1, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::IfThenElse(magnitude < splat(0.3F), near, hn::CopySign(far, x));
}

/// Uses a rational approximation, with minimax relative error up to where the result rounds to 1.
HWY_INLINE Vector erf(Vector x) {
  const Vector square = x * x;
  const Vector numerator = polynomial(square, 1.12837915F, 0.190407406F, 0.0527488519F, 0.00376565871F,
                                      0.000284883917F, 2.0500832e-6F);
  const Vector denominator =
      polynomial(square, 1, 0.50207691F, 0.114109504F, 0.0149692997F, 0.00116254613F, 3.80917355e-5F);
  const Vector ratio = x * numerator / denominator;
  const auto is_one = hn::Or(square > splat(3.92F * 3.92F), hn::Abs(ratio) > splat(1));
  return hn::IfThenElse(is_one, hn::CopySign(splat(1), x), ratio);
}

HWY_INLINE Vector log(Vector x) {
  const Vector zero = splat(0);
  // This value is NaN or infinite.
  const Vector outside = hn::IfThenElse(x == zero, splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zero, x < splat(kInfinity)), hn::Log(kFloats, x), outside);
}

HWY_INLINE Vector softplus(Vector x) {
  return hn::IfThenZeroElse(x < splat(0), x) + hn::Log1p(kFloats, exp(hn::Neg(hn::Abs(x))));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector half = x * splat(0.5F);
  return hn::MulAdd(half, erf(x * splat(0.70710678F)), half);
}

HWY_INLINE Vector silu(Vector x) { return x / (splat(1) + exp(hn::Neg(x))); }

/// With `n = e^x * (e^x + 2)`, `tanh(softplus(x))` is `n / (n + 2)`, which is 1 from 20 on.
HWY_INLINE Vector mish(Vector x) {
  const Vector power = exp(hn::Min(x, splat(20)));
  const Vector n = power * (power + splat(2));
  return x * (n / (n + splat(2)));
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
