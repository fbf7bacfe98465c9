// Reductions across the threads of a warp and of a block. Their order is fixed, so results repeat.
#pragma once

#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// Combines the values of each aligned group of `Lanes` lanes; every lane gets the result.
template <int Lanes = kWarpSize, class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

template <int Lanes = kWarpSize, class T>
__device__ inline T warp_sum(T value) {
  return warp_reduce<Lanes>(value, [](T a, T b) { return a + b; });
}

/// Sums each of the values over a block of whole warps; the first warp gets the results. Once in a kernel.
template <class T, int Count>
__device__ inline void block_sum(T (&values)[Count]) {
  __shared__ T of_warp[Count][kWarpSize];
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = warp_sum(values[i]);
  if (blockDim.x == kWarpSize) return;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (lane == 0) of_warp[i][threadIdx.x / kWarpSize] = values[i];
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;
#pragma unroll
  for (int i = 0; i < Count; ++i)
    values[i] = warp_sum(lane * kWarpSize < blockDim.x ? of_warp[i][lane] : T{0});
}

}  // namespace impasto::cuda
