// Runs a chain on values that stay in registers. Choosing the operation costs the same for any number of
// values.
#pragma once

#include "backends/cuda/device/links.h"

namespace impasto::cuda {

/// These pass a NaN on, so that an overflow reaches the output and is noticed.
__device__ inline float max_or_nan(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline float min_or_nan(float a, float b) {
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline float leaky(float value, float negative_slope) {
  return value < 0 ? value * negative_slope : value;
}

/// With `n = e^x * (e^x + 2)`, `tanh(softplus(x))` is `n / (n + 2)`, which is 1 from 20 on.
__device__ inline float mish(float x) {
  const float power = __expf(fminf(x, 20));
  const float n = power * (power + 2);
  return x * __fdividef(n, n + 2);
}

template <class T, int Count, class Function>
__device__ inline void transform(T (&values)[Count], const T (&operands)[Count], Function function) {
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = function(values[i], operands[i]);
}

/// The operations of `suits_epilogue`. Quotients are within two units of the last place.
struct EpilogueOps {
  template <int Count>
  __device__ static void apply(Op op, float (&values)[Count], const float (&operands)[Count],
                               const float (&)[Count]) {
    const auto each = [&](auto function) { transform(values, operands, function); };
    switch (op) {
      case Op::Add: return each([](float a, float b) { return a + b; });
      case Op::Sub: return each([](float a, float b) { return a - b; });
      case Op::Mul: return each([](float a, float b) { return a * b; });
      case Op::Div: return each([](float a, float b) { return __fdividef(a, b); });
      case Op::Min: return each([](float a, float b) { return min_or_nan(a, b); });
      case Op::Max: return each([](float a, float b) { return max_or_nan(a, b); });
      case Op::PRelu: return each([](float a, float b) { return leaky(a, b); });
      case Op::Sigmoid: return each([](float a, float) { return __fdividef(1, 1 + __expf(-a)); });
      case Op::Tanh: return each([](float a, float) { return tanhf(a); });
      case Op::Erf: return each([](float a, float) { return erff(a); });
      case Op::Softplus: return each([](float a, float) { return fmaxf(a, 0) + log1pf(__expf(-fabsf(a))); });
      case Op::Gelu: return each([](float a, float) { return a / 2 * (1 + erff(a * 0.70710678F)); });
      case Op::Silu: return each([](float a, float) { return a * __fdividef(1, 1 + __expf(-a)); });
      case Op::Mish: return each([](float a, float) { return mish(a); });
      case Op::Round: return each([](float a, float) { return rintf(a); });
      default: return each([](float a, float) { return truncf(a); });
    }
  }
};

struct AllOps {
  template <class T>
  __device__ __noinline__ static T apply_one(Op op, T a, T b, T c) {
    return apply_op(op, a, b, c);
  }

  template <class T, int Count>
  __device__ static void apply(Op op, T (&values)[Count], const T (&operands)[Count],
                               const T (&saved)[Count]) {
    if constexpr (std::is_same_v<T, float>) {
      if (suits_epilogue(op) && op != Op::Div) return EpilogueOps::apply(op, values, operands, saved);
      const auto each = [&](auto function) { transform(values, operands, function); };
      switch (op) {
        case Op::Div: return each([](float a, float b) { return a / b; });
        case Op::Abs: return each([](float a, float) { return fabsf(a); });
        case Op::Floor: return each([](float a, float) { return floorf(a); });
        case Op::Equal: return each([](float a, float b) { return a == b ? 1.0F : 0.0F; });
        case Op::Less: return each([](float a, float b) { return a < b ? 1.0F : 0.0F; });
        case Op::Select:
#pragma unroll
          for (int i = 0; i < Count; ++i) values[i] = values[i] != 0 ? saved[i] : operands[i];
          return;
        default: break;
      }
    }
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = apply_one(op, values[i], op == Op::Select ? saved[i] : operands[i], operands[i]);
  }
};

template <class T, int Count>
__device__ inline void assign(T (&to)[Count], const T (&from)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) to[i] = from[i];
}

template <class T, int Count>
__device__ inline void exchange(T (&a)[Count], T (&b)[Count]) {
  T old[Count];
  assign(old, a);
  assign(a, b);
  assign(b, old);
}

/// Runs the commonest links with no copies of their number. Gives false for the others.
template <class T, int Count>
__device__ inline bool apply_number(Op op, T (&values)[Count], T number) {
  if constexpr (std::is_same_v<T, float> && Count > 1) {
    const auto each = [&](auto function) {
      transform(values, values, [&](float a, float) { return function(a); });
      return true;
    };
    if (op == Op::Mul) return each([&](float a) { return a * number; });
    if (op == Op::Add || op == Op::Sub) return each([addend = op == Op::Add ? number : -number](float a) { return a + addend; });
    if (op == Op::Max) return each([&](float a) { return max_or_nan(a, number); });
    if (op == Op::Min) return each([&](float a) { return min_or_nan(a, number); });
  }
  return false;
}

/// `load(input, operands)` fetches the values of one of the formula's inputs.
template <class Ops, class T, int Count, class Load>
__device__ inline void run_chain(const Links<T>& links, T (&values)[Count], Load load) {
  T saved[Count] = {};
#pragma unroll 1
  for (int position = 0; position < links.count; ++position) {
    const auto link = links.at[position];
    if (link.operand == Link::Operand::Number && link.action == Link::Action::Apply && apply_number(link.op, values, link.number))
      continue;
    T operands[Count];
    if (link.operand == Link::Operand::Input) {
      load(link.input, operands);
    } else {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        operands[i] = link.operand == Link::Operand::Saved ? saved[i] : link.number;
    }
    switch (link.action) {
      case Link::Action::Load: assign(values, operands); break;
      case Link::Action::Save: assign(saved, values); break;
      case Link::Action::Swap: exchange(values, saved); break;
      case Link::Action::ApplyReversed: exchange(values, operands); [[fallthrough]];
      case Link::Action::Apply: Ops::apply(link.op, values, operands, saved);
    }
  }
}

}  // namespace impasto::cuda
