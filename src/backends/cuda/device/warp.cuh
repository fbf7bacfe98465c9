// Warp and block reductions. Their order is fixed, so results are deterministic.
#pragma once

#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

__device__ inline int lane() { return threadIdx.x % kWarpSize; }

/// Reduces over each aligned group of `Lanes` lanes with butterfly shuffles, so that every lane gets the
/// result.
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

/// Sums each of eight values over the lanes that are equal modulo 4. Lanes `4 i` to `4 i + 3` get the totals
/// of value `i`. In each round a lane sends away the half of its values that it does not keep, so this takes
/// 7 shuffles and not 24.
template <class T>
__device__ inline T warp_reduce_scatter(T (&values)[8]) {
#pragma unroll
  for (int kept = 4; kept > 0; kept /= 2) {
    const bool is_upper = (threadIdx.x & 4 * kept) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const T passed = __shfl_xor_sync(kAllLanes, is_upper ? values[i] : values[i + kept], 4 * kept);
      values[i] = (is_upper ? values[i + kept] : values[i]) + passed;
    }
  }
  return values[0];
}

/// Sums each of eight values over a block of whole warps. Lanes `4 i` to `4 i + 3` of the first warp get the
/// total of value `i`. A kernel may call this only once.
template <class T>
__device__ inline T block_sum(T (&values)[8]) {
  __shared__ T of_warp[kWarpSize][8];
  const T of_own_warp = warp_sum<4>(warp_reduce_scatter(values));
  if (blockDim.x == kWarpSize) return of_own_warp;
  const unsigned value = threadIdx.x % kWarpSize / 4;
  if (threadIdx.x % 4 == 0) of_warp[threadIdx.x / kWarpSize][value] = of_own_warp;
  __syncthreads();
  T sum = 0;
  if (threadIdx.x >= kWarpSize) return sum;
#pragma unroll 1
  for (unsigned warp = threadIdx.x % 4; warp < blockDim.x / kWarpSize; warp += 4) sum += of_warp[warp][value];
  return warp_sum<4>(sum);
}

/// Broadcasts the total of value `index` to all lanes of the first warp. `scattered` is the result of
/// `block_sum`.
template <class T>
__device__ inline T broadcast_total(T scattered, int index) {
  return __shfl_sync(kAllLanes, scattered, 4 * index);
}

}  // namespace impasto::cuda
