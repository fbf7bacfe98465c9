// A warp's products for a band of taps that lie one below the other.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

/// One k-step in float32. A matrix of pixels has four floats in each row, and the two halves of the weights'
/// depth are their high and their low parts.
template <int Fragments, int Eights, class LoadWeights>
__device__ inline void multiply_split_floats(float (&sums)[Fragments][Eights][4],
                                             const uint4 (&pixels)[Fragments], LoadWeights load_weights) {
  uint4 highs[Fragments];
  uint2 lows[Fragments];
#pragma unroll
  for (int fragment = 0; fragment < Fragments; ++fragment) {
    const SplitPair upper(__uint_as_float(pixels[fragment].x), __uint_as_float(pixels[fragment].z));
    const SplitPair lower(__uint_as_float(pixels[fragment].y), __uint_as_float(pixels[fragment].w));
    highs[fragment] = {upper.high, lower.high, upper.high, lower.high};
    lows[fragment] = {upper.low, lower.low};
  }
#pragma unroll
  for (int part = 0; part < Eights / 2; ++part) {
    const uint4 weights = load_weights(0, part);
    float stretches[2 * Fragments][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * Fragments; ++i) {
      const uint2 parts = i % 2 == 0 ? uint2{weights.x, weights.y} : uint2{weights.z, weights.w};
      multiply_add_bfloats(stretches[i], lows[i / 2], parts.x);
      multiply_add_bfloats(stretches[i], highs[i / 2], parts.x, parts.y);
    }
#pragma unroll
    for (int i = 0; i < 8 * Fragments; ++i)
      sums[i / 8][2 * part + i / 4 % 2][i % 4] += stretches[i / 4][i % 4];
  }
}

/// The taps share their pixels: tap `t` of fragment `f` reads `pixels[f + t]`. `load_weights(tap, part)`
/// gives the matrices of 16 columns.
template <Accumulation Kind, int Taps, int Fragments, int Eights, class LoadWeights>
__device__ inline void multiply_taps(float (&sums)[Fragments][Eights][4],
                                     const uint4 (&pixels)[Fragments + Taps - 1], LoadWeights load_weights) {
  if constexpr (Kind == Accumulation::SplitFloats && Taps == 1) {
    multiply_split_floats(sums, pixels, load_weights);
  } else if constexpr (Kind == Accumulation::Floats || Taps == 1) {
#pragma unroll
    for (int i = 0; i < Taps * Eights / 2; ++i) {
      const int tap = i / (Eights / 2);
      const int part = i % (Eights / 2);
      const uint4 weights = load_weights(tap, part);
#pragma unroll
      for (int fragment = 0; fragment < Fragments; ++fragment) {
        multiply_add(sums[fragment][2 * part], pixels[fragment + tap], weights.x, weights.y);
        multiply_add(sums[fragment][2 * part + 1], pixels[fragment + tap], weights.z, weights.w);
      }
    }
  } else {
#pragma unroll
    for (int part = 0; part < Eights / 2; ++part) {
      uint2 stretches[2 * Fragments] = {};
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) {
        const uint4 weights = load_weights(tap, part);
#pragma unroll
        for (int fragment = 0; fragment < Fragments; ++fragment) {
          multiply_add(stretches[2 * fragment], pixels[fragment + tap], weights.x, weights.y);
          multiply_add(stretches[2 * fragment + 1], pixels[fragment + tap], weights.z, weights.w);
        }
      }
#pragma unroll
      for (int i = 0; i < 2 * Fragments; ++i) {
        float(&totals)[4] = sums[i / 2][2 * part + i % 2];
        const float2 upper = __half22float2(as_pair(stretches[i].x));
        const float2 lower = __half22float2(as_pair(stretches[i].y));
        totals[0] += upper.x;
        totals[1] += upper.y;
        totals[2] += lower.x;
        totals[3] += lower.y;
      }
    }
  }
}

}  // namespace impasto::cuda
