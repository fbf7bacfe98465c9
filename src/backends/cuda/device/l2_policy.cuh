// Loads of data that is read once have the L2 cache policy evict-first. Such data would otherwise displace
// what is still needed: the results for the next kernel, and the kernels' code and tables.
#pragma once

#include "backends/cuda/device/elements.cuh"

namespace impasto::cuda {

enum class Reads { Once, Many };

__device__ inline std::uint64_t evict_first_policy() {
  std::uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

template <int Count>
__device__ inline Vector<unsigned, Count> load_words_once(const void* from) {
  Vector<unsigned, Count> words;
  unsigned* at = words.at;
  if constexpr (Count == 4) {
    asm volatile("ld.global.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(at[0]), "=r"(at[1]), "=r"(at[2]), "=r"(at[3])
                 : "l"(from), "l"(evict_first_policy()));
  } else {
    static_assert(Count == 2);
    asm volatile("ld.global.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;"
                 : "=r"(at[0]), "=r"(at[1])
                 : "l"(from), "l"(evict_first_policy()));
  }
  return words;
}

}  // namespace impasto::cuda
