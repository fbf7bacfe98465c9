// Hopper's asynchronous instructions: mbarriers, the tensor memory accelerator (TMA) and `wgmma`.
#pragma once

#include <cuda.h>

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda::hopper {

/// An mbarrier in shared memory.
struct Mbarrier {
  static constexpr int kBytes = 8;

  __device__ Mbarrier operator[](int index) const { return {address + index * kBytes}; }

  __device__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Arrives, and keeps the phase open until asynchronous copies have delivered `bytes`.
  __device__ void expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  /// Waits until the phase with that parity completes. A new barrier has just completed an odd phase.
  __device__ void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra "
        "again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }

  SharedAddress address;
};

/// Makes the barriers that this thread has initialised visible to the TMA, once the block has synchronised.
__device__ inline void publish_barriers() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void copy_bytes(SharedAddress to, const std::byte* from, int bytes, Mbarrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address)
      : "memory");
}

/// Starts a TMA copy of a box. Elements outside the image arrive as zeros.
__device__ inline void copy_box(SharedAddress to, const CUtensorMap& map, int image, int row, int column,
                                int channel, Reads reads, Mbarrier done) {
  if (reads == Reads::Once) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
        "l"(&map), "r"(channel), "r"(column), "r"(row), "r"(image), "r"(done.address),
        "l"(evict_first_policy())
        : "memory");
    return;
  }
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, "
      "%4, %5}], [%6];" ::"r"(to),
      "l"(&map), "r"(channel), "r"(column), "r"(row), "r"(image), "r"(done.address)
      : "memory");
}

__device__ inline void prefetch_tensor_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Stores four 8x8 fp16 matrices, each transposed. Each lane gives the address of one stored row.
__device__ inline void store_transposed_matrices(SharedAddress row, const uint4& matrices) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(matrices.x), "r"(matrices.y), "r"(matrices.z), "r"(matrices.w)
               : "memory");
}

__device__ inline float load_shared_float(SharedAddress from) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(from));
  return value;
}

__device__ inline float2 load_shared_float2(SharedAddress from) {
  float2 pair;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(from));
  return pair;
}

template <int Registers>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// The `wgmma` descriptor of a K-major matrix in shared memory.
struct MatrixDescriptor {
  /// Describes unswizzled core matrices of 8 rows by 16 bytes, which lie as [8 rows, half of K].
  __device__ static MatrixDescriptor packed(SharedAddress start) {
    return {start >> 4 | 128 >> 4 << 16, 256 >> 4};
  }

  /// Describes rows of 32, 64 or 128 bytes with the TMA's swizzle. The swizzle is a function of the address,
  /// so a matrix may start at any row of a box.
  __device__ static MatrixDescriptor swizzled(SharedAddress start, int row_bytes, int eight_rows_bytes) {
    const unsigned mode = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
    return {start >> 4 | 1 << 16, eight_rows_bytes >> 4 | mode << 30};
  }

  __device__ MatrixDescriptor operator+(int bytes) const {
    return {low + (static_cast<unsigned>(bytes) >> 4), high};
  }
  __device__ std::uint64_t bits() const { return std::uint64_t{high} << 32 | low; }

  unsigned low;
  unsigned high;
};

// Inline assembly cannot list its operands with a loop.
#define IMPASTO_TEN(t) \
  "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define IMPASTO_ACC_4(i) "+f"(acc[i]), "+f"(acc[i + 1]), "+f"(acc[i + 2]), "+f"(acc[i + 3])
#define IMPASTO_ACC_16(i) IMPASTO_ACC_4(i), IMPASTO_ACC_4(i + 4), IMPASTO_ACC_4(i + 8), IMPASTO_ACC_4(i + 12)
#define IMPASTO_WGMMA(n, registers, descriptors, flag, ...)                                             \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
               "k16.f32.f16.f16 {" registers "}, " descriptors ", adds, 1, 1, 0, 0; }"                  \
               : __VA_ARGS__                                                                            \
               : "l"(weights.bits()), "l"(pixels.bits()), "r"(adds))

/// Issues a `wgmma` of 64 output channels by `2 * Count` pixels, with a K of 16. If `adds` is 0, it
/// overwrites the accumulators.
template <int Count>
__device__ inline void start_mma(float (&acc)[Count], MatrixDescriptor weights, MatrixDescriptor pixels,
                                 int adds) {
  if constexpr (Count == 32) {
    IMPASTO_WGMMA(64, IMPASTO_TEN() "," IMPASTO_TEN(1) "," IMPASTO_TEN(2) ",%30,%31", "%32, %33", "%34",
                  IMPASTO_ACC_16(0), IMPASTO_ACC_16(16));
  } else if constexpr (Count == 48) {
    IMPASTO_WGMMA(96,
                  IMPASTO_TEN() "," IMPASTO_TEN(1) "," IMPASTO_TEN(2) "," IMPASTO_TEN(
                      3) ",%40,%41,%42,%43,%44,%45,%46,%47",
                  "%48, %49", "%50", IMPASTO_ACC_16(0), IMPASTO_ACC_16(16), IMPASTO_ACC_16(32));
  } else if constexpr (Count == 60) {
    IMPASTO_WGMMA(120,
                  IMPASTO_TEN() "," IMPASTO_TEN(1) "," IMPASTO_TEN(2) "," IMPASTO_TEN(3) "," IMPASTO_TEN(
                      4) "," IMPASTO_TEN(5),
                  "%60, %61", "%62", IMPASTO_ACC_16(0), IMPASTO_ACC_16(16), IMPASTO_ACC_16(32),
                  IMPASTO_ACC_4(48), IMPASTO_ACC_4(52), IMPASTO_ACC_4(56));
  } else if constexpr (Count == 64) {
    IMPASTO_WGMMA(128,
                  IMPASTO_TEN() "," IMPASTO_TEN(1) "," IMPASTO_TEN(2) "," IMPASTO_TEN(3) "," IMPASTO_TEN(
                      4) "," IMPASTO_TEN(5) ",%60,%61,%62,%63",
                  "%64, %65", "%66", IMPASTO_ACC_16(0), IMPASTO_ACC_16(16), IMPASTO_ACC_16(32),
                  IMPASTO_ACC_16(48));
  }
}

#undef IMPASTO_WGMMA
#undef IMPASTO_ACC_16
#undef IMPASTO_ACC_4
#undef IMPASTO_TEN

__device__ inline void begin_mmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_mmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ inline void await_mmas() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

/// Keeps the compiler from moving uses of the accumulators across the asynchronous instructions.
template <int Count>
__device__ inline void pin(float (&acc)[Count]) {
#pragma unroll
  for (float& sum : acc) asm volatile("" : "+f"(sum)::"memory");
}

}  // namespace impasto::cuda::hopper
