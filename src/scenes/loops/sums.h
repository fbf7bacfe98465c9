// Clearing, and running sums: how items that make any number of things learn where theirs go.
#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

struct Clear {
  IMPASTO_PORTABLE void operator()(Index item) const { words[item] = 0; }

  unsigned* words;
};

constexpr int kChunk = 32;

struct SumChunks {
  IMPASTO_PORTABLE void operator()(Index chunk) const {
    int sum = 0;
    for (Index i = chunk * kChunk; i < glm::min((chunk + 1) * kChunk, count); ++i) sum += values[i];
    sums[chunk] = sum;
  }

  const int* values;
  Index count;
  int* sums;
};

/// Replaces each value with the sum of those before it.
struct RunThroughChunks {
  IMPASTO_PORTABLE void operator()(Index chunk) const {
    int sum = starts != nullptr ? starts[chunk] : 0;
    for (Index i = chunk * kChunk; i < glm::min((chunk + 1) * kChunk, count); ++i) {
      const int value = values[i];
      values[i] = sum;
      sum += value;
    }
  }

  int* values;
  Index count;
  const int* starts;  ///< Null if there is one chunk.
};

/// The item that makes thing number `thing`, given the running sums of `items`.
IMPASTO_PORTABLE int maker_of(const int* starts, int items, int thing) {
  int low = 0;
  for (int high = items; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (starts[middle] <= thing ? low : high) = middle;
  }
  return low;
}

}  // namespace impasto::scenes
