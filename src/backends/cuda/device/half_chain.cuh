// Interprets a chain on a thread's whole share of a tile, as pairs of halves. Choosing an operation costs the
// same for any number of pairs, so with 16 to 64 of them a chain runs at nearly the pace of compiled code.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/links.h"
#include "backends/cuda/device/registers.cuh"

namespace impasto::cuda {

/// It passes a NaN on.
__device__ inline __half2 leaky(__half2 pair, __half2 negative_slopes) {
  const __half2 zero = __float2half2_rn(0);
  return __hfma2(__hmin2(pair, zero), negative_slopes, __hmax2_nan(pair, zero));
}

/// These functions are within 1e-3 of the exact ones, which is two units of a half's last place at 1.
struct HalfMath {
  __device__ static __half2 both(float value) { return __float2half2_rn(value); }

  __device__ static __half2 tanh(__half2 x) {
    unsigned bits;
    asm("tanh.approx.f16x2 %0, %1;" : "=r"(bits) : "r"(bits_of(x)));
    return as_pair(bits);
  }

  __device__ static __half2 sigmoid(__half2 x, float addend) {
    return __hfma2(tanh(__hmul2(x, both(0.5F))), both(0.5F), both(0.5F + addend));
  }

  /// The cubic is the minimax one, with an error of 3e-4.
  __device__ static __half2 erf(__half2 x) {
    return tanh(__hmul2(x, __hfma2(__hmul2(x, x), both(0.1F), both(1.1294F))));
  }

  /// It is `max(x, 0) + log(1 + t)` for `t = exp(-|x|)`, where the logarithm is `t` times a cubic.
  __device__ static __half2 softplus(__half2 x) {
    constexpr float kLog2OfE = 1.442695F;
    unsigned bits;
    asm("ex2.approx.f16x2 %0, %1;" : "=r"(bits) : "r"(bits_of(__hmul2(__habs2(x), both(-kLog2OfE)))));
    const __half2 t = as_pair(bits);
    const __half2 cubic =
        __hfma2(__hfma2(__hfma2(both(-0.07391F), t, both(0.25189F)), t, both(-0.48465F)), t, both(0.9993F));
    return __hfma2(t, cubic, __hmax2_nan(x, both(0)));
  }

  /// The cubic is that of `erf`, for `x / sqrt(2)`.
  __device__ static __half2 gelu(__half2 x) {
    const __half2 half = __hmul2(x, both(0.5F));
    return __hfma2(half, tanh(__hmul2(x, __hfma2(__hmul2(x, x), both(0.035355F), both(0.79861F)))), half);
  }

  __device__ static __half2 silu(__half2 x) {
    const __half2 half = __hmul2(x, both(0.5F));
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

/// Runs a link that changes each value by itself. A sigmoid adds its number.
template <int Rows, int Pairs>
__device__ inline void map_halves(Shortcut shortcut, float given, __half2 (&values)[Rows][Pairs]) {
  const __half2 number = HalfMath::both(given);
  const auto each = [&](auto function) {
    for_each_pair<Rows, Pairs>([&](int row, int pair) { values[row][pair] = function(values[row][pair]); });
  };
  switch (shortcut) {
    case Shortcut::AddNumber: return each([&](__half2 x) { return __hadd2(x, number); });
    case Shortcut::MulNumber: return each([&](__half2 x) { return __hmul2(x, number); });
    case Shortcut::MaxNumber: return each([&](__half2 x) { return __hmax2_nan(x, number); });
    case Shortcut::MinNumber: return each([&](__half2 x) { return __hmin2_nan(x, number); });
    case Shortcut::LeakyNumber: return each([&](__half2 x) { return leaky(x, number); });
    case Shortcut::Sigmoid: return each([&](__half2 x) { return HalfMath::sigmoid(x, given); });
    case Shortcut::Tanh: return each([](__half2 x) { return HalfMath::tanh(x); });
    case Shortcut::Erf: return each([](__half2 x) { return HalfMath::erf(x); });
    case Shortcut::Softplus: return each([](__half2 x) { return HalfMath::softplus(x); });
    case Shortcut::Gelu: return each([](__half2 x) { return HalfMath::gelu(x); });
    case Shortcut::Silu: return each([](__half2 x) { return HalfMath::silu(x); });
    default: return each([](__half2 x) { return __hmul2(x, HalfMath::tanh(HalfMath::softplus(x))); });
  }
}

/// `saved` is what the chain's second register starts with. `load(input, operands)` fetches the values of one
/// of the formula's inputs.
template <int Rows, int Pairs, class Load>
__device__ inline void run_half_chain(const Links<float>& links, __half2 (&values)[Rows][Pairs],
                                      __half2 (&saved)[Rows][Pairs], Load load) {
  const auto each = [](auto function) { for_each_pair<Rows, Pairs>(function); };
#pragma unroll 1
  for (int position = 0; position < links.count; ++position) {
    const auto& link = links.at[position];
    if (link.shortcut == Shortcut::Save) {
      each([&](int row, int pair) { overwrite(saved[row][pair], values[row][pair], links.zero); });
    } else if (link.shortcut == Shortcut::Swap) {
      each([&](int row, int pair) { exchange(saved[row][pair], values[row][pair]); });
    } else if (link.shortcut != Shortcut::None) {
      map_halves(link.shortcut, link.number, values);
    } else {
      __half2 operands[Rows][Pairs];
      if (link.operand == BytecodeOp::Operand::Input) {
        load(link.input, operands);
      } else {
        const __half2 number = HalfMath::both(link.number);
        each([&](int row, int pair) {
          operands[row][pair] = link.operand == BytecodeOp::Operand::Saved ? saved[row][pair] : number;
        });
      }
      const auto combine = [&](auto function) {
        each(
            [&](int row, int pair) { values[row][pair] = function(values[row][pair], operands[row][pair]); });
      };
      const bool is_reversed = link.action == BytecodeOp::Action::ApplyReversed;
      if (link.op == Op::Add) {
        combine([](__half2 a, __half2 b) { return __hadd2(a, b); });
      } else if (link.op == Op::Mul) {
        combine([](__half2 a, __half2 b) { return __hmul2(a, b); });
      } else if (link.op == Op::PRelu && !is_reversed) {
        combine([](__half2 a, __half2 b) { return leaky(a, b); });
      } else if (link.action == BytecodeOp::Action::Load) {
        each([&](int row, int pair) { overwrite(values[row][pair], operands[row][pair], links.zero); });
      } else if (link.op == Op::Sub) {
        combine([sign = HalfMath::both(is_reversed ? -1 : 1)](__half2 a, __half2 b) {
          return __hmul2(__hsub2(a, b), sign);
        });
      } else if (link.op == Op::PRelu) {
        combine([](__half2 a, __half2 b) { return leaky(b, a); });
      } else {
        combine(
            [&](__half2 a, __half2 b) { return link.op == Op::Min ? __hmin2_nan(a, b) : __hmax2_nan(a, b); });
      }
    }
  }
}

}  // namespace impasto::cuda
