// Atomic operations for the host and for CUDA. All work on integers, so the result does not depend on their
// order.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace impasto::scenes {

using Word = unsigned long long;  // This is the 64-bit type of CUDA's atomics.

/// Adds atomically, and returns the previous value.
template <class T>
IMPASTO_PORTABLE T atomic_add(T& word, T amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(&word, amount);
#else
  return std::atomic_ref(word).fetch_add(amount, std::memory_order_relaxed);
#endif
}

template <class T>
IMPASTO_PORTABLE void atomic_max(T& word, T value) {
#ifdef __CUDA_ARCH__
  atomicMax(&word, value);
#else
  const std::atomic_ref shared(word);
  T seen = shared.load(std::memory_order_relaxed);
  while (seen < value && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
#endif
}

/// Returns the bits of a float. Non-negative floats sort in the same order as their bits.
IMPASTO_PORTABLE unsigned float_bits(float number) {
  unsigned bits = 0;
  std::memcpy(&bits, &number, sizeof bits);
  return bits;
}

/// An atomic argmax, which packs a positive score and an index into one 64-bit word. Ties go to the higher
/// index.
struct AtomicArgMax {
  Word packed = 0;

  IMPASTO_PORTABLE void update(float score, int candidate) {
    atomic_max(packed, Word{float_bits(score)} << 32 | candidate);
  }
  IMPASTO_PORTABLE bool is_empty() const { return packed == 0; }
  IMPASTO_PORTABLE int index() const { return static_cast<int>(packed & 0xFFFFFFFF); }
  IMPASTO_PORTABLE float score() const {
    const auto bits = static_cast<unsigned>(packed >> 32);
    float number = 0;
    std::memcpy(&number, &bits, sizeof bits);
    return number;
  }
};

}  // namespace impasto::scenes
