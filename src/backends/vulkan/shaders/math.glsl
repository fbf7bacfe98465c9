// Functions of a floating-point `Value`. Vulkan's own are undefined outside their domains, and its sine and
// division are too coarse for a model that computes coordinates with them.

Value select(bvec4 condition, Value if_true, Value if_false) { return mix(if_false, if_true, condition); }
bvec4 is_below(Value x, Number limit) { return lessThan(x, Value(limit)); }
bvec4 is_odd(Value whole) { return notEqual(fract(whole * 0.5), Value(0)); }

/// Divides, and corrects the quotient once, so that an exact quotient comes out exact.
Value divide(Value a, Value b) {
  precise Value quotient = a / b;
  precise Value corrected = quotient + fma(-quotient, b, a) / b;
  return select(is_below(abs(corrected), INFINITY), corrected, quotient);
}

#ifdef FLOAT64
const int kSineTerms = 11;
const double kLn2 = 0.6931471805599453lf;

Value exponential(Value x) {
  const Value bounded = clamp(x, -746.0lf, 710.0lf);
  const Value twos = round(bounded / kLn2);
  precise Value rest = bounded - twos * 0.693147180369123816490lf - twos * 1.90821492927058770002e-10lf;
  Value sum = Value(1);
  for (int n = 14; n > 0; --n) sum = 1 + sum * rest / n;
  return select(isnan(x), x, ldexp(sum, ivec4(twos) / 2) * ldexp(Value(1), ivec4(twos) - ivec4(twos) / 2));
}

Value positive_logarithm(Value x) {
  ivec4 twos;
  const Value fraction = frexp(x * 1.4142135623730951lf, twos);
  const Value mantissa = ldexp(x, 1 - twos);
  const Value ratio = (mantissa - 1) / (mantissa + 1);
  Value sum = Value(0);
  for (int n = 23; n > 0; n -= 2) sum = sum * ratio * ratio + 1.0lf / n;
  return select(isinf(x), x, 2 * ratio * sum + Value(twos - 1) * kLn2);
}

/// Returns erf for `x >= 0`, from its series.
Value positive_erf(Value x) {
  const Value bounded = select(greaterThan(x, Value(6)), Value(6), x);
  Value sum = Value(1);
  for (int n = 241; n > 1; n -= 2) sum = 1 + sum * 2 * bounded * bounded / n;
  return 1.1283791670955126lf * bounded * exponential(-bounded * bounded) * sum;
}

Value positive_erfc(Value x) { return 1 - positive_erf(x); }
#else
const int kSineTerms = 6;

Value exponential(Value x) { return exp(x); }
Value positive_logarithm(Value x) { return log(x); }

/// Returns erfc for `x >= 0`, within 1.5e-7 (Abramowitz and Stegun, 7.1.26).
Value positive_erfc(Value x) {
  const Value t = 1 / (1 + 0.3275911 * x);
  return t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) *
         exp(-x * x);
}

Value positive_erf(Value x) {
  return select(is_below(x, 0.1), 1.128379167 * x * (1 - x * x * (1.0 / 3 - x * x * 0.1)),
                1 - positive_erfc(x));
}
#endif

Value logarithm(Value x) {
  return select(greaterThan(x, Value(0)), positive_logarithm(x),
                select(equal(x, Value(0)), Value(-INFINITY), Value(NOT_A_NUMBER)));
}

/// Below this magnitude, four terms of a series are more accurate than a formula that cancels.
#ifdef FLOAT64
const Number kSmall = 1e-4;
#else
const Number kSmall = 0.02;
#endif

/// Returns `log(1 + x)` for `x > -1`.
Value log_one_plus(Value x) {
  return select(is_below(abs(x), kSmall), x * (1 - x * (0.5 - x * (Number(1) / 3 - x * 0.25))),
                positive_logarithm(1 + x));
}

Value with_sign_of(Value magnitude, Value x) { return select(is_below(x, 0), -magnitude, magnitude); }

Value sigmoid(Value x) { return 1 / (1 + exponential(-x)); }

Value hyperbolic_tangent(Value x) {
  const Value decay = exponential(-2 * abs(x));
  return select(is_below(abs(x), kSmall), x - x * x * x * (Number(1) / 3),
                with_sign_of((1 - decay) / (1 + decay), x));
}

Value gelu(Value x) {
  const Value tail = 0.5 * positive_erfc(abs(x) * sqrt(Number(0.5)));
  return x * select(is_below(x, 0), tail, 1 - tail);
}

Value mish(Value x) {
  const Value grown = exponential(min(x, 30));
  const Value square = grown * (grown + 2);
  return x * (square / (square + 2));
}

/// Returns `sin(x + pi * shift)`. Pi is subtracted in parts whose products are exact (Cody and Waite).
Value sine(Value x, Number shift) {
  const Value half_turns = round(x * 0.3183098861837907 + shift);
  const Value steps = half_turns - shift;
  precise Value rest = x - steps * 3.140625 - steps * 9.67502593994140625e-4;
#ifdef FLOAT64
  rest -= steps * 1.5099579909783765e-7lf;
#else
  rest -= steps * 1.5099579909783765e-7;
#endif
  rest = select(greaterThan(abs(rest), Value(2)), Value(0), rest);  // Such an argument has lost its phase.
  Value sum = Value(1);
  [[unroll]] for (int n = 2 * kSineTerms; n > 0; n -= 2)
    sum = 1 - sum * rest * rest * (Number(1) / (n * (n + 1)));
  return select(is_odd(half_turns), -rest, rest) * sum;
}

Value power(Value base, Value exponent) {
  const bvec4 is_whole = equal(exponent, trunc(exponent));
  // Small whole powers are multiplied out, which makes those of whole numbers exact.
  if (all(is_whole) && all(is_below(abs(exponent), 64))) {
    Value product = Value(1);
    [[unroll]] for (int bit = 1; bit < 64; bit *= 2, base *= base)
      product = select(bvec4(ivec4(abs(exponent)) & bit), product * base, product);
    return any(is_below(exponent, 0)) ? select(is_below(exponent, 0), divide(Value(1), product), product)
                                      : product;
  }
  const Value magnitude = exponential(exponent * logarithm(abs(base)));
  const Value of_negative =
      select(is_whole, select(is_odd(exponent), -magnitude, magnitude), Value(NOT_A_NUMBER));
  const Value result = select(is_below(base, 0), of_negative, magnitude);
  return select(equal(exponent, Value(0)), Value(1), select(equal(base, Value(1)), base, result));
}

/// Returns C's `fmod`.
Value truncated_remainder(Value a, Value b) {
  const Value period = abs(b);
  precise Value rest = fma(-trunc(abs(a) / period), period, abs(a));
  rest =
      select(is_below(rest, 0), rest + period, select(greaterThanEqual(rest, period), rest - period, rest));
  return select(lessThan(abs(a), period), a, with_sign_of(rest, a));
}
