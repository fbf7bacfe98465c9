// Hopper's `wgmma` for the general kernel, with the pixels in registers and the weights in shared memory.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kHasWgmma = true;
#else
constexpr bool kHasWgmma = false;
#endif

/// Makes the weights that this thread has copied visible to `wgmma`, once a barrier has followed.
__device__ inline void publish_weights() {
  if constexpr (kHasWgmma) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Returns the descriptor of weights that lie as [8 columns, half of K, column] of half8 vectors. Its strides
/// count those vectors.
__device__ inline std::uint64_t weight_descriptor(SharedAddress weights, int offset) {
  constexpr unsigned kToNextHalf = 8;
  constexpr std::uint64_t kToNextColumns = 16;
  return kToNextColumns << 32 | (weights / kHalf8Bytes + (kToNextHalf << 16) + offset / kHalf8Bytes);
}

// Inline assembly cannot list its operands with a loop.
#define IMPASTO_ACC_OF_8(i) "+f"(acc[i][0]), "+f"(acc[i][1]), "+f"(acc[i][2]), "+f"(acc[i][3])
#define IMPASTO_ACC_OF_16(i) IMPASTO_ACC_OF_8(2 * i), IMPASTO_ACC_OF_8(2 * i + 1)
#define IMPASTO_WGMMA_RS(columns, operands, ...)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 " operands ", 1, 1, 1, 0;" \
               : __VA_ARGS__                                                                            \
               : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "l"(weights))

/// Issues a `wgmma` of 16 pixels for each warp by all columns, with a K of 16.
template <int Eights>
__device__ inline void start_wgmma(float (&acc)[Eights][4], const uint4& pixels, std::uint64_t weights) {
  if constexpr (Eights == 2) {
    IMPASTO_WGMMA_RS(16, "{%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12", IMPASTO_ACC_OF_16(0));
  } else if constexpr (Eights == 4) {
    IMPASTO_WGMMA_RS(32, "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20",
                     IMPASTO_ACC_OF_16(0), IMPASTO_ACC_OF_16(1));
  } else if constexpr (Eights == 6) {
    IMPASTO_WGMMA_RS(
        48,
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23},"
        "{%24,%25,%26,%27}, %28",
        IMPASTO_ACC_OF_16(0), IMPASTO_ACC_OF_16(1), IMPASTO_ACC_OF_16(2));
  } else {
    IMPASTO_WGMMA_RS(64,
                     "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
                     "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36",
                     IMPASTO_ACC_OF_16(0), IMPASTO_ACC_OF_16(1), IMPASTO_ACC_OF_16(2), IMPASTO_ACC_OF_16(3));
  }
}

#undef IMPASTO_WGMMA_RS
#undef IMPASTO_ACC_OF_16
#undef IMPASTO_ACC_OF_8

/// Runs the `wgmma` instructions that `start` issues as one group, and waits for them.
template <class Start>
__device__ inline void run_wgmma_group(Start start) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

}  // namespace impasto::cuda
