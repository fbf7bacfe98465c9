// Axis-aligned boxes of tensor indices, and the mapping between strided views and the boxes of a storage.
#pragma once

#include <vector>

#include "graph/view.h"

namespace impasto::tiles {

/// The half-open interval `[begin, end)`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// An N-dimensional box, with one range for each axis.
using Box = std::vector<Range>;

Box whole(const Shape& shape);
Shape extents(const Box& box);
double volume(const Box& box);
/// These return the smallest range or box that contains both arguments.
Range hull(Range a, Range b);
Box hull(Box a, const Box& b);
bool contains(const Box& outer, const Box& inner);

/// These return the part of `view` within a range of one axis, or within a box.
View crop(View view, int axis, Range range);
View crop(View view, const Box& box);

/// Covers `boxes` with fewer bounding boxes. Distant boxes, such as those at opposite edges, stay separate.
std::vector<Box> merged(std::vector<Box> boxes);

/// The layout of a flat storage as a dense N-dimensional array. Its axes are inferred from the strides of one
/// view.
class StorageLayout {
 public:
  /// An axis of at most this length, such as the colour channels, is never split.
  static constexpr std::int64_t kShortAxis = 4;

  StorageLayout() = default;
  StorageLayout(const View& view, std::int64_t count);

  const Shape& shape() const { return shape_; }

  /// Returns the bounding box of the elements that `view` accesses. If the view wraps past the end of an
  /// axis, the box includes that whole axis.
  Box bounds(const View& view) const;
  /// Converts a box of the layout to indices of `view`, which must be the view that the layout was inferred
  /// from.
  Box positions(const View& view, const Box& box) const;
  /// Rebases `view` onto a dense `storage` that holds only the box `piece`, which must contain the view's
  /// bounds.
  View relocated(View view, const Box& piece, StorageId storage) const;

 private:
  /// Returns the outermost axis whose stride divides `stride`.
  int axis_of(std::int64_t stride) const;
  std::int64_t position(std::int64_t offset, int axis) const {
    return offset / strides_[axis] % shape_[axis];
  }
  int rank() const { return static_cast<int>(shape_.size()); }

  Shape shape_;
  Strides strides_;
};

}  // namespace impasto::tiles
