#pragma once

#include "backends/cuda/convolution/fp16x3_split.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// Splits and stores `Count` channels of a pixel, times `scale`. Returns their maximum finite magnitude.
template <int Count>
__device__ inline float store_split(const SplitPixels& pixels, int pixel, int channel, const float* values,
                                    float scale) {
  float max_abs = 0;
  float highs[Count];
  float lows[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const bool is_finite = isfinite(values[i]);
    max_abs = fmaxf(max_abs, is_finite ? fabsf(values[i]) : 0);
    highs[i] = values[i] * scale;
    lows[i] = is_finite ? (highs[i] - __half2float(__float2half(highs[i]))) * kLowPartGain : 0;
  }
  __half* middle = element<__half>(pixels.parts, (2 * pixel + 1) * pixels.channels);
  // Inverting the index of the vector mirrors it about the middle, and keeps the order within it.
  store_vector<Count>(middle + (channel ^ -kVectorWidth), lows);
  store_vector<Count>(middle + channel, highs);
  return max_abs;
}

/// Raises `maximum` to the warp's maximum of non-negative values, whose bit patterns are ordered like the
/// values.
__device__ inline void raise_maximum(float* maximum, float value) {
  const unsigned of_warp = __reduce_max_sync(kAllLanes, __float_as_uint(value));
  if (threadIdx.x % kWarpSize == 0) atomicMax(reinterpret_cast<unsigned*>(maximum), of_warp);
}

}  // namespace impasto::cuda
