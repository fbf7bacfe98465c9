// Cuts tensors of any rank into boxes, one for each task.
#pragma once

#include <vector>

#include "backends/backend.h"
#include "backends/cpu/box.h"

namespace impasto::cpu {

/// It spans part of the last three axes, and one position of each other.
struct Block {
  std::array<Index, kMaxRank> origin{};
  Extents extents{};

  Box box(const Dispatch& dispatch, const View& view) const;
};

class Blocks {
 public:
  /// `shape` has at least three axes. Blocks have about `elements`, but at least `least` along each of the
  /// three.
  Blocks(Shape shape, Index elements, const Extents& least = {1, 1, 1});

  Index count() const { return count_; }
  const Extents& largest() const { return largest_; }
  /// In row-major order.
  Block operator[](Index item) const;

 private:
  Shape shape_;
  Extents largest_{};
  Index count_ = 1;
};

/// Merges all but the last `kept` axes, in which the views may differ. At least three axes result.
std::vector<View> merge_leading_axes(const std::vector<View>& views, int kept);

/// Views of one shape, the output first, rewritten for `Blocks` with as few axes as may be.
struct Traversal {
  explicit Traversal(std::vector<View> unmerged);

  std::vector<View> views;
  Blocks blocks;
};

}  // namespace impasto::cpu
