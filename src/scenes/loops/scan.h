// Kernels that clear memory and compute an exclusive prefix sum (reduce, then scan). The prefix sum gives
// output offsets to work items that produce varying numbers of elements.
#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

struct Clear {
  IMPASTO_PORTABLE void operator()(Index item) const { words[item] = 0; }

  unsigned* words;
};

constexpr int kScanChunk = 32;

struct ReduceChunks {
  IMPASTO_PORTABLE void operator()(Index chunk) const {
    int sum = 0;
    for (Index i = chunk * kScanChunk; i < glm::min((chunk + 1) * kScanChunk, count); ++i) sum += values[i];
    sums[chunk] = sum;
  }

  const int* values;
  Index count;
  int* sums;
};

/// Replaces each value of a chunk with the sum of all values before it.
struct ScanChunks {
  IMPASTO_PORTABLE void operator()(Index chunk) const {
    int sum = starts != nullptr ? starts[chunk] : 0;
    for (Index i = chunk * kScanChunk; i < glm::min((chunk + 1) * kScanChunk, count); ++i) {
      const int value = values[i];
      values[i] = sum;
      sum += value;
    }
  }

  int* values;
  Index count;
  const int* starts;  ///< The sum before each chunk. It is null if there is only one chunk.
};

/// Returns the item that produces element `output`, by binary search in the prefix sum `starts`.
IMPASTO_PORTABLE int find_segment(const int* starts, int items, int output) {
  int low = 0;
  for (int high = items; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (starts[middle] <= output ? low : high) = middle;
  }
  return low;
}

}  // namespace impasto::scenes
