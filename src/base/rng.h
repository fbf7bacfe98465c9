#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "base/portable.h"

namespace impasto {

/// A SplitMix64 generator. It gives the same numbers with every compiler and on every device, so a seed
/// reproduces a run.
class Rng {
 public:
  IMPASTO_PORTABLE explicit Rng(std::uint64_t seed) : state_(seed) {}

  /// Returns an independent stream, which depends only on this generator's state and on `key`.
  IMPASTO_PORTABLE Rng split(std::uint64_t key) const {
    return Rng(mix64(mix64(state_) + mix64(key + kGoldenGamma)));
  }

  /// Returns a uniformly distributed integer in `[0, count)`.
  IMPASTO_PORTABLE std::int64_t uniform_index(std::int64_t count) {
    return static_cast<std::int64_t>(next() % count);
  }
  /// Returns a uniformly distributed number in `[low, high)`.
  IMPASTO_PORTABLE double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53;
  }
  void fill(std::span<float> values, double low, double high) {
    for (float& value : values) value = static_cast<float>(uniform(low, high));
  }
  /// Shuffles `items` with the Fisher-Yates algorithm.
  template <class T>
  void shuffle(std::span<T> items) {
    for (auto left = std::ssize(items); left > 1; --left)
      std::swap(items[left - 1], items[uniform_index(left)]);
  }

 private:
  static constexpr std::uint64_t kGoldenGamma = 0x9E3779B97F4A7C15;

  IMPASTO_PORTABLE static std::uint64_t mix64(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  IMPASTO_PORTABLE std::uint64_t next() { return mix64(state_ += kGoldenGamma); }

  std::uint64_t state_;
};

}  // namespace impasto
