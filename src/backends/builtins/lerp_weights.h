#pragma once

#include <bit>

#include "backends/backend.h"

namespace impasto::builtins {

/// Interpolates linearly between two sets of packed weights. Each work item handles 16 bytes of a chunk.
struct LerpWeights {
  struct alignas(16) Words {
    std::uint32_t at[4];
  };

  struct Chunk {
    static constexpr std::int64_t kMaxItems = 512;

    const Words* first;
    const Words* second;
    Words* mixed;
    int items;
    PackedWeightSpan::Format format;
  };

  IMPASTO_PORTABLE void operator()(std::int64_t item) const {
    const Chunk& chunk = chunks[item / Chunk::kMaxItems];
    const std::int64_t index = item % Chunk::kMaxItems;
    if (index >= chunk.items) return;
    switch (chunk.format) {
      case PackedWeightSpan::Format::Float32: return mix<&LerpWeights::floats>(chunk, index);
      case PackedWeightSpan::Format::Float16: return mix<&LerpWeights::halves>(chunk, index);
      case PackedWeightSpan::Format::Bfloat16: return mix<&LerpWeights::bfloats>(chunk, index);
    }
  }

  template <auto kMixWord>
  IMPASTO_PORTABLE void mix(const Chunk& chunk, std::int64_t index) const {
    Words words = chunk.first[index];
    const Words others = chunk.second[index];
    for (int i = 0; i < 4; ++i) words.at[i] = (this->*kMixWord)(words.at[i], others.at[i]);
    chunk.mixed[index] = words;
  }

  /// This form of lerp is exact when `share` is 0 or 1.
  IMPASTO_PORTABLE float between(float a, float b) const { return a * (1 - share) + b * share; }

  /// Interpolates two float32 words. Equal words are kept bit for bit, since they may not be weights at all.
  IMPASTO_PORTABLE std::uint32_t floats(std::uint32_t a, std::uint32_t b) const {
    const auto mixed =
        std::bit_cast<std::uint32_t>(between(std::bit_cast<float>(a), std::bit_cast<float>(b)));
    const std::uint32_t keep = a == b ? ~0U : 0U;
    return (a & keep) | (mixed & ~keep);
  }

  IMPASTO_PORTABLE std::uint32_t halves(std::uint32_t a, std::uint32_t b) const {
    const auto mixed = [&](int shift) {
      const auto number = [&](std::uint32_t word) {
        return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(word >> shift)));
      };
      return std::uint32_t{Half(between(number(a), number(b))).bits} << shift;
    };
    return mixed(0) | mixed(16);
  }

  IMPASTO_PORTABLE std::uint32_t bfloats(std::uint32_t a, std::uint32_t b) const {
    constexpr std::uint32_t kHigh = 0xFFFF0000;
    constexpr std::uint32_t kRounding = 0x8000;
    return ((floats(a & kHigh, b & kHigh) + kRounding) & kHigh) |
           (floats(a << 16, b << 16) + kRounding) >> 16;
  }

  const Chunk* chunks;
  float share;
};

}  // namespace impasto::builtins
