// Partitions tensors of any rank into blocks, one for each task.
#pragma once

#include <vector>

#include "backends/backend.h"
#include "backends/cpu/box.h"

namespace impasto::cpu {

/// A block of a tensor. It spans a range of each of the last three axes, and one index of every other axis.
struct Block {
  std::array<Index, kMaxRank> origin{};
  Extents extents{};

  Box box(const Dispatch& dispatch, const View& view) const;
};

class Blocks {
 public:
  /// `shape` has at least three axes. A block has about `elements` elements, and at least `min_extents` along
  /// the last three axes where the shape allows.
  Blocks(Shape shape, Index elements, const Extents& min_extents = {1, 1, 1});

  Index count() const { return count_; }
  const Extents& max_extents() const { return max_extents_; }
  /// Returns a block by its row-major index.
  Block operator[](Index item) const;

 private:
  Shape shape_;
  Extents max_extents_{};
  Index count_ = 1;
};

/// Coalesces all axes but the last `kept`, in which the views may differ. The results have a rank of 3 or
/// more.
std::vector<View> merge_leading_axes(const std::vector<View>& views, int kept);

/// Views of one shape, the output first, with their axes coalesced and reordered for division into `Blocks`.
struct Traversal {
  explicit Traversal(std::vector<View> unmerged);

  std::vector<View> views;
  Blocks blocks;
};

}  // namespace impasto::cpu
