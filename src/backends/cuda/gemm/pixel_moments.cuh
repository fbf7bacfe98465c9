#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {

/// Accumulates a layer norm's moments from a lane's A fragments of `mma.sync`. Fragment `f` holds the pixels
/// `f` and `f + Fragments`.
template <int Fragments>
class PixelMoments {
 public:
  __device__ void add(const uint4 (&pixels)[Fragments]) {
#pragma unroll
    for (int fragment = 0; fragment < Fragments; ++fragment) {
      const unsigned words[] = {pixels[fragment].x, pixels[fragment].y, pixels[fragment].z,
                                pixels[fragment].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 pair = __half22float2(as_pair(words[i]));
        const int row = fragment + i % 2 * Fragments;
        sums_[row] += pair.x + pair.y;
        squares_[row] = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares_[row]));
      }
    }
  }

  __device__ float rstd(const LayerNormRstd& norm, int row) const {
    const auto of_quad = [](float value) {
      value += __shfl_xor_sync(kAllLanes, value, 1);
      return value + __shfl_xor_sync(kAllLanes, value, 2);
    };
    return norm.rstd(of_quad(sums_[row]), of_quad(squares_[row]));
  }

 private:
  float sums_[2 * Fragments] = {};
  float squares_[2 * Fragments] = {};
};

}  // namespace impasto::cuda
