// Wrappers for the PTX instructions of the tensor-core kernels: `cp.async`, `ldmatrix`, `mma.sync` and
// others.
#pragma once

#include "backends/cuda/device/fp16_interpreter.cuh"
#include "backends/cuda/device/l2_policy.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

using SharedAddress = unsigned;

__device__ inline SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

/// Computes `base + count * bytes` in one instruction, where the compiler would emit five.
__device__ inline const std::byte* advanced(const std::byte* base, int count, int bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(base) : "r"(count), "r"(bytes));
  return base;
}

/// Starts a `cp.async` of one half8. Unless it `exists`, this writes zeros and does not read `from`.
template <Reads HowOften = Reads::Many>
__device__ inline void copy_half8(SharedAddress to, const std::byte* from, bool exists) {
  const int bytes = exists ? kHalf8Bytes : 0;
  if constexpr (HowOften == Reads::Once) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::64B [%0], [%1], 16, %2, %3;" ::"r"(to),
                 "l"(from), "r"(bytes), "l"(evict_first_policy()));
  } else {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  }
}

/// Starts a `cp.async` of one `__half2`. Unless it `exists`, this writes zeros and does not read `from`.
__device__ inline void copy_half2(SharedAddress to, const __half* from, bool exists) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(exists ? 4 : 0));
}

/// Starts a predicated `cp.async` of the first `bytes` of a half8, and zero-fills the rest. It has no branch,
/// so that a loop's copies issue back to back.
__device__ inline void copy_half8_if(bool condition, SharedAddress to, const std::byte* from, int bytes) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2; }" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(int{condition}));
}

/// Commits a group of `cp.async` copies.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's copies, except for the latest `pending` groups.
template <int MinPending = 0>
__device__ inline void await_copies(int pending) {
  if constexpr (MinPending < kMaxStages - 1) {
    if (pending > MinPending) return await_copies<MinPending + 1>(pending);
  }
  asm volatile("cp.async.wait_group %0;" ::"n"(MinPending) : "memory");
}

__device__ inline void synchronize_warpgroup(int warpgroup) {
  asm volatile("bar.sync %0, %1;" ::"r"(warpgroup + 1), "n"(kWarpgroupThreads) : "memory");
}

__device__ inline uint4 load_half8(SharedAddress from) {
  uint4 half8;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(half8.x), "=r"(half8.y), "=r"(half8.z), "=r"(half8.w)
               : "r"(from));
  return half8;
}

__device__ inline void store_half8(SharedAddress to, uint4 half8) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(half8.x), "r"(half8.y), "r"(half8.z),
               "r"(half8.w));
}

__device__ inline unsigned load_word(SharedAddress from) {
  unsigned word;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(from));
  return word;
}

__device__ inline void store_word(SharedAddress to, unsigned word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(word));
}

/// Loads a word that no kernel writes, with the evict-first policy. The compiler does not move the load past
/// `await_inputs`.
__device__ inline unsigned load_once(const std::byte* from) {
  unsigned word;
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.b32 %0, [%1], %2;"
               : "=r"(word)
               : "l"(from), "l"(evict_first_policy()));
  return word;
}

/// Prefetches a 32-byte sector into the L1 cache.
__device__ inline void prefetch_l1(const float* from) {
  asm volatile("{ .reg .f32 unused; ld.relaxed.cta.global.f32 unused, [%0]; }" ::"l"(from));
}

/// Loads four 8x8 fp16 matrices. Each lane gives the address of one row: lanes 0 to 7 those of the first
/// matrix, and so on.
__device__ inline uint4 load_matrices(SharedAddress row) {
  uint4 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)
               : "r"(row));
  return matrices;
}

/// Loads two 8x8 fp16 matrices, in the manner of `load_matrices`.
__device__ inline uint2 load_two_matrices(SharedAddress row) {
  uint2 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(matrices.x), "=r"(matrices.y)
               : "r"(row));
  return matrices;
}

/// Loads four 8x8 fp16 matrices in the manner of `load_matrices`, and transposes each.
__device__ inline uint4 load_transposed_matrices(SharedAddress row) {
  uint4 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)
               : "r"(row));
  return matrices;
}

/// Runs an fp16 MMA of 16 pixels by 8 columns with a K of 16, into fp32 accumulators.
__device__ inline void multiply_add(float (&acc)[4], const uint4& pixels, unsigned low_weights,
                                    unsigned high_weights) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "r"(low_weights), "r"(high_weights));
}

/// Runs an m16n8k8 fp16 MMA into fp32 accumulators.
__device__ inline void multiply_add(float (&acc)[4], const uint2& left, unsigned right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(left.x), "r"(left.y), "r"(right));
}

/// Runs an fp16 MMA of 16 pixels by 8 columns with a K of 16, into fp16 accumulators.
__device__ inline void multiply_add(uint2& acc, const uint4& pixels, unsigned low_weights,
                                    unsigned high_weights) {
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(acc.x), "+r"(acc.y)
      : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "r"(low_weights), "r"(high_weights));
}

/// Two floats, each split into a high and a low bf16 part, which keeps 17 bits and the whole range of fp32.
struct Bf16Split {
  __device__ Bf16Split(float first, float second) : high(rounded(first, second)) {
    low = rounded(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000));
  }

  /// Returns the two floats that these parts stand for.
  __device__ static float2 sum(unsigned high, unsigned low) {
    return {__uint_as_float(high << 16) + __uint_as_float(low << 16),
            __uint_as_float(high & 0xFFFF0000) + __uint_as_float(low & 0xFFFF0000)};
  }

  __device__ static unsigned rounded(float first, float second) {
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
  }

  unsigned high;
  unsigned low;
};

/// Runs an m16n8k16 bf16 MMA into fp32 accumulators.
__device__ inline void multiply_add_bf16(float (&acc)[4], const uint4& left, unsigned low_right,
                                         unsigned high_right) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(low_right), "r"(high_right));
}

/// Runs an m16n8k8 bf16 MMA into fp32 accumulators.
__device__ inline void multiply_add_bf16(float (&acc)[4], const uint2& left, unsigned right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(left.x), "r"(left.y), "r"(right));
}

/// Rounds two floats to fp16 with a ReLU that propagates NaN.
__device__ inline __half2 round_with_relu(float low, float high) {
  unsigned bits;
  asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return as_pair(bits);
}

}  // namespace impasto::cuda
