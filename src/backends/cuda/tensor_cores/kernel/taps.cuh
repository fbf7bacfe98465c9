// A warp's `mma.sync` instructions for a band of vertically adjacent taps, in each accumulation mode.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

/// Runs one bf16x3 k-step. Each row of an input matrix holds four floats, and the two halves of the weights'
/// K are their high and their low parts.
template <int Fragments, int Eights, class LoadWeights>
__device__ inline void multiply_bf16x3(float (&acc)[Fragments][Eights][4], const uint4 (&pixels)[Fragments],
                                       LoadWeights load_weights) {
  uint4 highs[Fragments];
  uint2 lows[Fragments];
#pragma unroll
  for (int fragment = 0; fragment < Fragments; ++fragment) {
    const Bf16Split upper(__uint_as_float(pixels[fragment].x), __uint_as_float(pixels[fragment].z));
    const Bf16Split lower(__uint_as_float(pixels[fragment].y), __uint_as_float(pixels[fragment].w));
    highs[fragment] = {upper.high, lower.high, upper.high, lower.high};
    lows[fragment] = {upper.low, lower.low};
  }
#pragma unroll
  for (int part = 0; part < Eights / 2; ++part) {
    const uint4 weights = load_weights(0, part);
    float partial_sums[2 * Fragments][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * Fragments; ++i) {
      const uint2 parts = i % 2 == 0 ? uint2{weights.x, weights.y} : uint2{weights.z, weights.w};
      multiply_add_bf16(partial_sums[i], lows[i / 2], parts.x);
      multiply_add_bf16(partial_sums[i], highs[i / 2], parts.x, parts.y);
    }
#pragma unroll
    for (int i = 0; i < 8 * Fragments; ++i)
      acc[i / 8][2 * part + i / 4 % 2][i % 4] += partial_sums[i / 4][i % 4];
  }
}

/// Runs the MMAs of a band. The taps share their A fragments: tap `t` of fragment `f` reads `pixels[f + t]`.
/// `load_weights(tap, part)` returns the B fragments of 16 columns.
template <Accumulation Kind, int Taps, int Fragments, int Eights, class LoadWeights>
__device__ inline void multiply_taps(float (&acc)[Fragments][Eights][4],
                                     const uint4 (&pixels)[Fragments + Taps - 1], LoadWeights load_weights) {
  if constexpr (Kind == Accumulation::Bf16x3 && Taps == 1) {
    multiply_bf16x3(acc, pixels, load_weights);
  } else if constexpr (Kind == Accumulation::Fp32 || Taps == 1) {
#pragma unroll
    for (int i = 0; i < Taps * Eights / 2; ++i) {
      const int tap = i / (Eights / 2);
      const int part = i % (Eights / 2);
      const uint4 weights = load_weights(tap, part);
#pragma unroll
      for (int fragment = 0; fragment < Fragments; ++fragment) {
        multiply_add(acc[fragment][2 * part], pixels[fragment + tap], weights.x, weights.y);
        multiply_add(acc[fragment][2 * part + 1], pixels[fragment + tap], weights.z, weights.w);
      }
    }
  } else {
#pragma unroll
    for (int part = 0; part < Eights / 2; ++part) {
      uint2 partial_sums[2 * Fragments] = {};
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) {
        const uint4 weights = load_weights(tap, part);
#pragma unroll
        for (int fragment = 0; fragment < Fragments; ++fragment) {
          multiply_add(partial_sums[2 * fragment], pixels[fragment + tap], weights.x, weights.y);
          multiply_add(partial_sums[2 * fragment + 1], pixels[fragment + tap], weights.z, weights.w);
        }
      }
#pragma unroll
      for (int i = 0; i < 2 * Fragments; ++i) {
        float(&totals)[4] = acc[i / 2][2 * part + i % 2];
        const float2 upper = __half22float2(as_pair(partial_sums[i].x));
        const float2 lower = __half22float2(as_pair(partial_sums[i].y));
        totals[0] += upper.x;
        totals[1] += upper.y;
        totals[2] += lower.x;
        totals[3] += lower.y;
      }
    }
  }
}

}  // namespace impasto::cuda
