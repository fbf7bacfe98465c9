// The bytecode interpreter for values that stay in registers. Dispatching an instruction costs the same for
// any number of values.
#pragma once

#include "backends/cuda/device/device_bytecode.h"
#include "backends/cuda/device/registers.cuh"

namespace impasto::cuda {

/// `max_or_nan` and `min_or_nan` propagate NaN, so that an overflow reaches the output and is detected.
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

/// Runs an instruction that is unary or has an immediate operand.
template <int Count>
__device__ inline void run_fast_op_fp32(FastOp fast_op, float number, float (&values)[Count]) {
  const auto each = [&](auto function) {
    transform(values, values, [&](float a, float) { return function(a); });
  };
  const auto sigmoid = [](float a) { return __fdividef(1, 1 + __expf(-a)); };
  switch (fast_op) {
    case FastOp::AddNumber: return each([&](float a) { return a + number; });
    case FastOp::MulNumber: return each([&](float a) { return a * number; });
    case FastOp::MaxNumber: return each([&](float a) { return max_or_nan(a, number); });
    case FastOp::MinNumber: return each([&](float a) { return min_or_nan(a, number); });
    case FastOp::LeakyNumber: return each([&](float a) { return leaky(a, number); });
    case FastOp::Sigmoid: return each(sigmoid);
    case FastOp::Tanh: return each([](float a) { return tanhf(a); });
    case FastOp::Erf: return each([](float a) { return erff(a); });
    case FastOp::Softplus: return each([](float a) { return fmaxf(a, 0) + log1pf(__expf(-fabsf(a))); });
    case FastOp::Gelu: return each([](float a) { return a / 2 * (1 + erff(a * 0.70710678F)); });
    case FastOp::Silu: return each([&](float a) { return a * sigmoid(a); });
    default: return each([](float a) { return mish(a); });
  }
}

/// The operations that `suits_epilogue` accepts and that are no `FastOp`. Division is accurate to 2 ULPs.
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
      case Op::Round: return each([](float a, float) { return rintf(a); });
      default: return each([](float a, float) { return truncf(a); });
    }
  }
};

struct AllOps {
  template <class T, int Count>
  __device__ static void apply(Op op, T (&values)[Count], const T (&operands)[Count],
                               const T (&saved)[Count]) {
    if constexpr (std::is_same_v<T, float>) {
      if (suits_epilogue(op) && op != Op::Div) return EpilogueOps::apply(op, values, operands, saved);
      const auto each = [&](auto function) { transform(values, operands, function); };
      switch (op) {
        case Op::Div: return each([](float a, float b) { return a / b; });
        case Op::Neg: return each([](float a, float) { return -a; });
        case Op::Sqrt: return each([](float a, float) { return sqrtf(a); });
        case Op::Exp: return each([](float a, float) { return expf(a); });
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
    // Rare operations go through local memory, because function calls would force the values into other
    // registers.
    T arguments[3][Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      arguments[0][i] = values[i];
      arguments[1][i] = op == Op::Select ? saved[i] : operands[i];
      arguments[2][i] = operands[i];
    }
#pragma unroll 1
    for (int i = 0; i < Count; ++i)
      arguments[0][i] = apply_op(op, arguments[0][i], arguments[1][i], arguments[2][i]);
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = arguments[0][i];
  }
};

template <class T, int Count>
__device__ inline void assign(T (&to)[Count], const T (&from)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) to[i] = from[i];
}

/// Runs the bytecode on `values`, with `saved` as its second register. `load(input, operands)` loads one of
/// the expression's inputs.
template <class Ops, class T, int Count, class Load>
__device__ inline void run_bytecode(const DeviceBytecode<T>& bytecode, T (&values)[Count], T (&saved)[Count],
                                    Load load) {
  const auto each = [](auto function) {
#pragma unroll
    for (int i = 0; i < Count; ++i) function(i);
  };
#pragma unroll 1
  for (int position = 0; position < bytecode.count; ++position) {
    const auto& instruction = bytecode.at[position];
    if (instruction.action == BytecodeOp::Action::Save) {
      each([&](int i) { overwrite(saved[i], values[i], bytecode.zero); });
    } else if (instruction.action == BytecodeOp::Action::Swap) {
      each([&](int i) { exchange(saved[i], values[i]); });
    } else if (instruction.fast_op != FastOp::None) {
      if constexpr (std::is_same_v<T, float>)
        run_fast_op_fp32(instruction.fast_op, instruction.number, values);
    } else {
      T operands[Count];
      if (instruction.operand == BytecodeOp::Operand::Input) {
        load(instruction.input, operands);
      } else {
        each([&](int i) {
          operands[i] = instruction.operand == BytecodeOp::Operand::Saved ? saved[i] : instruction.number;
        });
      }
      if (instruction.action == BytecodeOp::Action::Load) {
        each([&](int i) { overwrite(values[i], operands[i], bytecode.zero); });
        continue;
      }
      if (instruction.action == BytecodeOp::Action::ApplyReversed)
        each([&](int i) { exchange(values[i], operands[i]); });
      Ops::apply(instruction.op, values, operands, saved);
    }
  }
}

template <class Ops, class T, int Count, class Load>
__device__ inline void run_bytecode(const DeviceBytecode<T>& bytecode, T (&values)[Count], Load load) {
  T saved[Count] = {};
  run_bytecode<Ops>(bytecode, values, saved, load);
}

}  // namespace impasto::cuda
