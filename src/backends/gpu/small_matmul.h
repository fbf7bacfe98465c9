// GEMMs that would leave most of a tile idle, such as per-pixel filters, linear attention with small heads,
// and the DFTs of small patches. Each thread computes a dot product straight from the cache, or four that
// share a row.
#pragma once

#include "graph/primitives.h"

namespace impasto {

/// A GEMM as dot products. The views have one shape, and address the first term of each, in the memory order
/// of the output.
struct SmallMatMul {
  /// Returns nothing unless two of M, N and K are small.
  static std::optional<SmallMatMul> of(const MatMul& matmul);

  /// Whether the last axis is contiguous in the output and in `right`, and repeats `left`.
  bool shares_left() const;

  View output;
  View left;
  View right;
  // These are the operands with K as their last axis.
  View left_rows;
  View right_rows;
};

}  // namespace impasto
