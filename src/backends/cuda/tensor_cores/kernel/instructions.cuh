// The PTX instructions that the tensor-core kernels are made of.
#pragma once

#include "backends/cuda/device/half_chain.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

using SharedAddress = unsigned;

__device__ inline SharedAddress shared_address(const void* pointer) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(pointer));
}

/// `base + count * bytes` in one instruction, where the compiler would take five.
__device__ inline const std::byte* advanced(const std::byte* base, int count, int bytes) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(base) : "r"(count), "r"(bytes));
  return base;
}

/// Marks data as the first to leave the second-level cache. Weights that are read once in a frame would
/// otherwise push out the kernels' code and tables.
__device__ inline std::uint64_t leaving_first() {
  std::uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

enum class Reads { Once, Many };

/// Starts to copy an octet or, without a look at `from`, to write zeros in its place.
template <Reads HowOften = Reads::Many>
__device__ inline void copy_octet(SharedAddress to, const std::byte* from, bool exists) {
  const int bytes = exists ? kOctetBytes : 0;
  if constexpr (HowOften == Reads::Once) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(to),
                 "l"(from), "r"(bytes), "l"(leaving_first()));
  } else {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  }
}

/// Likewise, for two halves.
__device__ inline void copy_pair(SharedAddress to, const __half* from, bool exists) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(exists ? 4 : 0));
}

/// Copies the first `bytes` of an octet, and fills it up with zeros. It has no branch, so that a loop's
/// copies follow each other closely.
__device__ inline void copy_octet_if(bool condition, SharedAddress to, const std::byte* from, int bytes) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2; }" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(int{condition}));
}

/// Closes a group of copies.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's copies, all but the latest `pending` groups.
template <int Least = 0>
__device__ inline void await_copies(int pending) {
  if constexpr (Least < kMaxStages - 1) {
    if (pending > Least) return await_copies<Least + 1>(pending);
  }
  asm volatile("cp.async.wait_group %0;" ::"n"(Least) : "memory");
}

__device__ inline void synchronize_team(int team) {
  asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "n"(kTeamThreads) : "memory");
}

__device__ inline uint4 load_octet(SharedAddress from) {
  uint4 octet;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(octet.x), "=r"(octet.y), "=r"(octet.z), "=r"(octet.w)
               : "r"(from));
  return octet;
}

__device__ inline void store_octet(SharedAddress to, uint4 octet) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(octet.x), "r"(octet.y), "r"(octet.z),
               "r"(octet.w));
}

__device__ inline unsigned load_word(SharedAddress from) {
  unsigned word;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(from));
  return word;
}

__device__ inline void store_word(SharedAddress to, unsigned word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(to), "r"(word));
}

/// From memory that no kernel writes. It stays ahead of `await_inputs` if it stands there.
__device__ inline unsigned load_once(const std::byte* from) {
  unsigned word;
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.b32 %0, [%1], %2;"
               : "=r"(word)
               : "l"(from), "l"(leaving_first()));
  return word;
}

/// Brings 32 bytes into the first-level cache.
__device__ inline void touch(const float* from) {
  asm volatile("{ .reg .f32 unused; ld.relaxed.cta.global.f32 unused, [%0]; }" ::"l"(from));
}

/// Four matrices of 8 x 8 halves. Each lane names one row: lanes 0 to 7 those of the first, and so on.
__device__ inline uint4 load_matrices(SharedAddress row) {
  uint4 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)
               : "r"(row));
  return matrices;
}

/// Likewise, two of them.
__device__ inline uint2 load_two_matrices(SharedAddress row) {
  uint2 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(matrices.x), "=r"(matrices.y)
               : "r"(row));
  return matrices;
}

/// Like `load_matrices`, with each matrix transposed.
__device__ inline uint4 load_transposed_matrices(SharedAddress row) {
  uint4 matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices.x), "=r"(matrices.y), "=r"(matrices.z), "=r"(matrices.w)
               : "r"(row));
  return matrices;
}

/// 16 pixels by 8 columns, over a depth of 16.
__device__ inline void multiply_add(float (&sums)[4], const uint4& pixels, unsigned low_weights,
                                    unsigned high_weights) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "r"(low_weights), "r"(high_weights));
}

/// Likewise, into two pairs of halves.
__device__ inline void multiply_add(uint2& sums, const uint4& pixels, unsigned low_weights,
                                    unsigned high_weights) {
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(sums.x), "+r"(sums.y)
      : "r"(pixels.x), "r"(pixels.y), "r"(pixels.z), "r"(pixels.w), "r"(low_weights), "r"(high_weights));
}

/// Two floats as the sums of two pairs of bfloat16, which keep 17 bits and all of the range.
struct SplitPair {
  __device__ SplitPair(float first, float second) : high(rounded(first, second)) {
    low = rounded(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000));
  }

  __device__ static unsigned rounded(float first, float second) {
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
  }

  unsigned high;
  unsigned low;
};

/// Like `multiply_add`, for bfloat16.
__device__ inline void multiply_add_bfloats(float (&sums)[4], const uint4& left, unsigned low_right,
                                            unsigned high_right) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(low_right), "r"(high_right));
}

/// Likewise, over a depth of 8.
__device__ inline void multiply_add_bfloats(float (&sums)[4], const uint2& left, unsigned right) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(right));
}

/// It passes a NaN on.
__device__ inline __half2 round_and_rectify(float low, float high) {
  unsigned bits;
  asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return as_pair(bits);
}

}  // namespace impasto::cuda
