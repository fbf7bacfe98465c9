// The fp16 bytecode interpreter, which runs on all of a thread's `__half2` values of a tile at once.
// Dispatching an instruction costs the same for any number of values, so with 16 to 64 of them it is nearly
// as fast as compiled code.
#pragma once

#include "backends/cuda/device/device_bytecode.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/registers.cuh"

namespace impasto::cuda {

/// Computes a leaky ReLU that propagates NaN.
__device__ inline __half2 leaky(__half2 pair, __half2 negative_slopes) {
  const __half2 zero = __float2half2_rn(0);
  return __hfma2(__hmin2(pair, zero), negative_slopes, __hmax2_nan(pair, zero));
}

/// Approximate fp16 activations. Their absolute error is within 1e-3, which is two fp16 ULPs at 1.
struct Fp16Math {
  __device__ static __half2 broadcast(float value) { return __float2half2_rn(value); }

  __device__ static __half2 tanh(__half2 x) {
    unsigned bits;
    asm("tanh.approx.f16x2 %0, %1;" : "=r"(bits) : "r"(bits_of(x)));
    return as_pair(bits);
  }

  __device__ static __half2 sigmoid(__half2 x, float addend) {
    return __hfma2(tanh(__hmul2(x, broadcast(0.5F))), broadcast(0.5F), broadcast(0.5F + addend));
  }

  /// Approximates erf as the tanh of a minimax cubic, with an error of 3e-4.
  __device__ static __half2 erf(__half2 x) {
    return tanh(__hmul2(x, __hfma2(__hmul2(x, x), broadcast(0.1F), broadcast(1.1294F))));
  }

  /// Computes `max(x, 0) + log(1 + t)` for `t = exp(-|x|)`, with the logarithm as `t` times a cubic.
  __device__ static __half2 softplus(__half2 x) {
    constexpr float kLog2OfE = 1.442695F;
    unsigned bits;
    asm("ex2.approx.f16x2 %0, %1;" : "=r"(bits) : "r"(bits_of(__hmul2(__habs2(x), broadcast(-kLog2OfE)))));
    const __half2 t = as_pair(bits);
    const __half2 cubic =
        __hfma2(__hfma2(__hfma2(broadcast(-0.07391F), t, broadcast(0.25189F)), t, broadcast(-0.48465F)), t,
                broadcast(0.9993F));
    return __hfma2(t, cubic, __hmax2_nan(x, broadcast(0)));
  }

  /// Approximates GELU with the cubic of `erf`, rescaled for `x / sqrt(2)`.
  __device__ static __half2 gelu(__half2 x) {
    const __half2 half = __hmul2(x, broadcast(0.5F));
    return __hfma2(half, tanh(__hmul2(x, __hfma2(__hmul2(x, x), broadcast(0.035355F), broadcast(0.79861F)))),
                   half);
  }

  __device__ static __half2 silu(__half2 x) {
    const __half2 half = __hmul2(x, broadcast(0.5F));
    return __hfma2(half, tanh(half), half);
  }
};

template <int Rows, int Pairs, class Function>
__device__ inline void for_each_pair(Function function) {
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) function(row, pair);
  }
}

/// Runs an instruction that is unary or has an immediate operand. A sigmoid adds the immediate to its result.
template <int Rows, int Pairs>
__device__ inline void run_fast_op_fp16(FastOp fast_op, float immediate, __half2 (&values)[Rows][Pairs]) {
  const __half2 number = Fp16Math::broadcast(immediate);
  const auto each = [&](auto function) {
    for_each_pair<Rows, Pairs>([&](int row, int pair) { values[row][pair] = function(values[row][pair]); });
  };
  switch (fast_op) {
    case FastOp::AddNumber: return each([&](__half2 x) { return __hadd2(x, number); });
    case FastOp::MulNumber: return each([&](__half2 x) { return __hmul2(x, number); });
    case FastOp::MaxNumber: return each([&](__half2 x) { return __hmax2_nan(x, number); });
    case FastOp::MinNumber: return each([&](__half2 x) { return __hmin2_nan(x, number); });
    case FastOp::LeakyNumber: return each([&](__half2 x) { return leaky(x, number); });
    case FastOp::Sigmoid: return each([&](__half2 x) { return Fp16Math::sigmoid(x, immediate); });
    case FastOp::Tanh: return each([](__half2 x) { return Fp16Math::tanh(x); });
    case FastOp::Erf: return each([](__half2 x) { return Fp16Math::erf(x); });
    case FastOp::Softplus: return each([](__half2 x) { return Fp16Math::softplus(x); });
    case FastOp::Gelu: return each([](__half2 x) { return Fp16Math::gelu(x); });
    case FastOp::Silu: return each([](__half2 x) { return Fp16Math::silu(x); });
    default: return each([](__half2 x) { return __hmul2(x, Fp16Math::tanh(Fp16Math::softplus(x))); });
  }
}

/// Runs the bytecode on `values`. `saved` holds the initial contents of the second register, and
/// `load(input, operands)` loads one of the expression's inputs.
template <int Rows, int Pairs, class Load>
__device__ inline void run_fp16_bytecode(const DeviceBytecode<float>& bytecode,
                                         __half2 (&values)[Rows][Pairs], __half2 (&saved)[Rows][Pairs],
                                         Load load) {
  const auto each = [](auto function) { for_each_pair<Rows, Pairs>(function); };
#pragma unroll 1
  for (int position = 0; position < bytecode.count; ++position) {
    const auto& instruction = bytecode.at[position];
    if (instruction.fast_op == FastOp::Save) {
      each([&](int row, int pair) { overwrite(saved[row][pair], values[row][pair], bytecode.zero); });
    } else if (instruction.fast_op == FastOp::Swap) {
      each([&](int row, int pair) { exchange(saved[row][pair], values[row][pair]); });
    } else if (instruction.fast_op != FastOp::None) {
      run_fast_op_fp16(instruction.fast_op, instruction.number, values);
    } else {
      __half2 operands[Rows][Pairs];
      if (instruction.operand == BytecodeOp::Operand::Input) {
        load(instruction.input, operands);
      } else {
        const __half2 number = Fp16Math::broadcast(instruction.number);
        each([&](int row, int pair) {
          operands[row][pair] = instruction.operand == BytecodeOp::Operand::Saved ? saved[row][pair] : number;
        });
      }
      const auto combine = [&](auto function) {
        each(
            [&](int row, int pair) { values[row][pair] = function(values[row][pair], operands[row][pair]); });
      };
      const bool is_reversed = instruction.action == BytecodeOp::Action::ApplyReversed;
      if (instruction.op == Op::Add) {
        combine([](__half2 a, __half2 b) { return __hadd2(a, b); });
      } else if (instruction.op == Op::Mul) {
        combine([](__half2 a, __half2 b) { return __hmul2(a, b); });
      } else if (instruction.op == Op::PRelu && !is_reversed) {
        combine([](__half2 a, __half2 b) { return leaky(a, b); });
      } else if (instruction.action == BytecodeOp::Action::Load) {
        each([&](int row, int pair) { overwrite(values[row][pair], operands[row][pair], bytecode.zero); });
      } else if (instruction.op == Op::Sub) {
        combine([sign = Fp16Math::broadcast(is_reversed ? -1 : 1)](__half2 a, __half2 b) {
          return __hmul2(__hsub2(a, b), sign);
        });
      } else if (instruction.op == Op::PRelu) {
        combine([](__half2 a, __half2 b) { return leaky(b, a); });
      } else {
        combine([&](__half2 a, __half2 b) {
          return instruction.op == Op::Min ? __hmin2_nan(a, b) : __hmax2_nan(a, b);
        });
      }
    }
  }
}

}  // namespace impasto::cuda
