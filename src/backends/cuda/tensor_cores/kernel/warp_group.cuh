// Hopper's products, which a whole team makes at once. They read the weights from shared memory themselves.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kHasTeamProducts = true;
#else
constexpr bool kHasTeamProducts = false;
#endif

/// Lets the products see the weights that this thread has copied, once a barrier has followed.
__device__ inline void publish_weights() {
  if constexpr (kHasTeamProducts) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Weights that lie as [8 columns, half of the depth, column] of octets. Distances count octets.
__device__ inline std::uint64_t describe_weights(SharedAddress weights, int offset) {
  constexpr unsigned kToNextHalf = 8;
  constexpr std::uint64_t kToNextColumns = 16;
  return kToNextColumns << 32 | (weights / kOctetBytes + (kToNextHalf << 16) + offset / kOctetBytes);
}

// An instruction's operands cannot be written as a loop.
#define IMPASTO_SUMS_OF_8(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define IMPASTO_SUMS_OF_16(i) IMPASTO_SUMS_OF_8(2 * i), IMPASTO_SUMS_OF_8(2 * i + 1)
#define IMPASTO_TEAM_PRODUCT(columns, operands, ...)                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 " operands ", 1, 1, 1, 0;" \
               : __VA_ARGS__                                                                            \
               : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "l"(weights))

/// Starts to multiply 16 pixels of each warp by all columns, over a depth of 16.
template <int Eights>
__device__ inline void start_team_product(float (&sums)[Eights][4], const uint4& pixels,
                                          std::uint64_t weights) {
  if constexpr (Eights == 2) {
    IMPASTO_TEAM_PRODUCT(16, "{%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12", IMPASTO_SUMS_OF_16(0));
  } else if constexpr (Eights == 4) {
    IMPASTO_TEAM_PRODUCT(32,
                         "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20",
                         IMPASTO_SUMS_OF_16(0), IMPASTO_SUMS_OF_16(1));
  } else if constexpr (Eights == 6) {
    IMPASTO_TEAM_PRODUCT(
        48,
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23},"
        "{%24,%25,%26,%27}, %28",
        IMPASTO_SUMS_OF_16(0), IMPASTO_SUMS_OF_16(1), IMPASTO_SUMS_OF_16(2));
  } else {
    IMPASTO_TEAM_PRODUCT(
        64,
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
        "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36",
        IMPASTO_SUMS_OF_16(0), IMPASTO_SUMS_OF_16(1), IMPASTO_SUMS_OF_16(2), IMPASTO_SUMS_OF_16(3));
  }
}

#undef IMPASTO_TEAM_PRODUCT
#undef IMPASTO_SUMS_OF_16
#undef IMPASTO_SUMS_OF_8

/// Runs the products that `start` starts, and waits for them.
template <class Start>
__device__ inline void run_team_products(Start start) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

}  // namespace impasto::cuda
