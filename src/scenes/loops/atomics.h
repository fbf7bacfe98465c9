// Updates that many items make to one word. All are of integers, so their order does not change the result.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace impasto::scenes {

using Word = unsigned long long;  // The 64-bit type of CUDA's atomics.

/// Gives the value before.
template <class T>
IMPASTO_PORTABLE T add_to(T& word, T amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(&word, amount);
#else
  return std::atomic_ref(word).fetch_add(amount, std::memory_order_relaxed);
#endif
}

template <class T>
IMPASTO_PORTABLE void raise_to(T& word, T least) {
#ifdef __CUDA_ARCH__
  atomicMax(&word, least);
#else
  const std::atomic_ref shared(word);
  T seen = shared.load(std::memory_order_relaxed);
  while (seen < least && !shared.compare_exchange_weak(seen, least, std::memory_order_relaxed)) {
  }
#endif
}

/// Reals from 0 up have the order of their bits.
IMPASTO_PORTABLE unsigned bits_of(float number) {
  unsigned bits = 0;
  std::memcpy(&bits, &number, sizeof bits);
  return bits;
}

/// Who has the highest score, which is above 0. Ties go to the higher number.
struct Contest {
  Word best = 0;

  IMPASTO_PORTABLE void enter(float score, int who) { raise_to(best, Word{bits_of(score)} << 32 | who); }
  IMPASTO_PORTABLE bool is_empty() const { return best == 0; }
  IMPASTO_PORTABLE int winner() const { return static_cast<int>(best & 0xFFFFFFFF); }
  IMPASTO_PORTABLE float score() const {
    const auto bits = static_cast<unsigned>(best >> 32);
    float number = 0;
    std::memcpy(&number, &bits, sizeof bits);
    return number;
  }
};

}  // namespace impasto::scenes
