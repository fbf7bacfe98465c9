// Strided views. Every operand of a primitive is one, so transposes, slices, broadcasts and most reshapes
// cost nothing, and a layout such as NHWC is only a choice of strides.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/shape.h"

namespace impasto {

/// An index into `Program::storages`.
using StorageId = int;

/// Element `i` of the view is element `offset + dot(i, strides)` of its storage. Strides may be zero or
/// negative, and the stride of an axis of extent 1 means nothing.
struct View {
  StorageId storage = -1;
  DataType type = DataType::Float32;
  std::int64_t offset = 0;
  Shape shape;
  Strides strides;

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t count() const { return element_count(shape); }
  bool operator==(const View&) const = default;
};

/// A permutation of axes.
using AxisOrder = std::vector<int>;

/// Whether both views address the same elements at the same indices.
bool same_elements(const View& a, const View& b);

/// Returns the offset of row `index`. Rows run along the last axis.
std::int64_t row_start(const View& view, std::int64_t index);

/// Permutes the axes: axis `i` of the result is axis `order[i]` of `view`.
View permuted(const View& view, const AxisOrder& order);
/// Swaps the last two axes.
View transposed(View matrices);
AxisOrder inverse(const AxisOrder& order);

/// Keeps `count` positions of `axis`, starting at `start` and `step` apart.
View sliced(View view, int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);

/// Prepends axes of extent 1 until the view has `rank` axes.
View with_rank(View view, int rank);

/// Broadcasts `view` to `shape` by NumPy's rule. Throws if the shapes do not match.
View broadcast(const View& view, const Shape& shape);

/// Returns the same elements, in the same row-major order, under another shape. Returns nullopt if that needs
/// a copy.
std::optional<View> reshaped(const View& view, const Shape& shape);

/// Returns the axes from the largest stride to the smallest, which is their order in memory.
AxisOrder memory_order(const View& view);

/// Whether `view` is contiguous in row-major order.
bool is_dense(const View& view);
/// Whether `view` visits each element of a storage of `count` elements exactly once, in any order of axes.
bool covers(const View& view, std::int64_t count);
/// Whether `view` has several elements along `axis`, and is not broadcast along it.
inline bool varies_along(const View& view, int axis) {
  return view.shape[axis] > 1 && view.strides[axis] != 0;
}
/// Returns the number of distinct elements. A broadcast axis counts once.
std::int64_t distinct_count(const View& view);
/// Returns the view with each broadcast axis reduced to extent 1.
View distinct_part(View view);

/// Coalesces the axes of views of one shape into the fewest that pair up the same elements, in the memory
/// order of the first view. At least one axis remains.
void merge_axes(std::span<View> views);

/// Drops the last `inner` axes and applies `merge_axes`. The results address the first element of each row or
/// matrix.
std::vector<View> leading_axes(std::vector<View> views, int inner);

/// Translates `operand` from one indexing of a storage to another. `from` and `to` both cover that storage,
/// and `operand` has the shape of `from`. The result has the shape of `to`, and pairs the same elements of
/// `operand` with the storage. Returns nullopt if strides cannot express it.
std::optional<View> reindexed(const View& operand, const View& from, const View& to);

}  // namespace impasto
