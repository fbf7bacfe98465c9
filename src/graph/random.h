// Counter-based random numbers: Philox 4x32 (Salmon, Moraes, Dror and Shaw, 2011), with the seven rounds that
// they found to pass TestU01's BigCrush.
//
// Elements `4 i` to `4 i + 3` of a run come from the counter `(i, run)` under the key `seed`, so they are the
// same whichever thread or device generates them.
#pragma once

#include <array>
#include <cstdint>

#include "base/portable.h"

namespace impasto::philox {

constexpr int kRounds = 7;
constexpr std::uint32_t kMultiplier0 = 0xD2511F53;
constexpr std::uint32_t kMultiplier1 = 0xCD9E8D57;
constexpr std::uint32_t kWeyl0 = 0x9E3779B9;
constexpr std::uint32_t kWeyl1 = 0xBB67AE85;

constexpr int kWords = 4;
using Words = std::array<std::uint32_t, kWords>;

IMPASTO_PORTABLE constexpr std::uint32_t low(std::uint64_t pair) { return static_cast<std::uint32_t>(pair); }
IMPASTO_PORTABLE constexpr std::uint32_t high(std::uint64_t pair) { return low(pair >> 32); }

IMPASTO_PORTABLE constexpr Words words(std::uint64_t seed, std::uint64_t run, std::uint64_t index) {
  Words x{low(index), high(index), low(run), high(run)};
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    const std::uint64_t first = std::uint64_t{kMultiplier0} * x[0];
    const std::uint64_t second = std::uint64_t{kMultiplier1} * x[2];
    x = {high(second) ^ x[1] ^ (low(seed) + round * kWeyl0), low(second),
         high(first) ^ x[3] ^ (high(seed) + round * kWeyl1), low(first)};
  }
  return x;
}

/// Maps a word to [0, 1). For normal numbers, the Box-Muller transform turns two neighbours `u` and `v` into
/// the cosine and the sine of `2 pi (v - 1/2)`, times `sqrt(-2 log(1 - u))`.
IMPASTO_PORTABLE constexpr float uniform(std::uint32_t word) {
  return static_cast<float>(word >> 8) * 0x1p-24F;
}

}  // namespace impasto::philox
