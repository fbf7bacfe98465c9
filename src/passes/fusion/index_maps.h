// Index maps, which trace the elements of a view through pure data movement: copies, rolls and padding.
#pragma once

#include "passes/fusion/separable_table.h"
#include "passes/rewriter.h"

namespace impasto {

/// Maps each element of one storage to its position in another.
struct IndexMap {
  /// Returns the map between views of one shape. `from` must cover its storage.
  static IndexMap between(const View& from, const View& to);

  SeparableTable offsets;  ///< The offset in the second storage of each element of the first.
  StorageId to = -1;       ///< The second storage.
  double factor = 1;       ///< The number that the step multiplies by.
  std::optional<StepId> step;
};

/// Returns the maps that lead back from a storage to the origin of its elements. With `scales`, steps may
/// also multiply by a number.
std::vector<IndexMap> index_maps_before(const Rewriter& rewriter, StorageId storage, bool scales);
/// Returns the maps of the steps that move all of a storage's elements onwards, each as the only reader of
/// its input.
std::vector<IndexMap> index_maps_after(const Rewriter& rewriter, StorageId storage);

}  // namespace impasto
