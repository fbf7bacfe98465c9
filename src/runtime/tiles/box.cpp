#include "runtime/tiles/box.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace impasto::tiles {

Box whole(const Shape& shape) {
  Box box;
  for (const std::int64_t extent : shape) box.push_back({0, extent});
  return box;
}

Shape extents(const Box& box) {
  Shape shape;
  for (const Range& range : box) shape.push_back(range.size());
  return shape;
}

double volume(const Box& box) {
  double product = 1;
  for (const Range& range : box) product *= static_cast<double>(range.size());
  return product;
}

Range hull(Range a, Range b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }

Box hull(Box a, const Box& b) {
  for (std::size_t axis = 0; axis < a.size(); ++axis) a[axis] = hull(a[axis], b[axis]);
  return a;
}

bool contains(const Box& outer, const Box& inner) {
  return std::ranges::equal(outer, inner, [](Range a, Range b) { return hull(a, b) == a; });
}

View crop(View view, int axis, Range range) {
  return sliced(std::move(view), axis, range.begin, range.size());
}

View crop(View view, const Box& box) {
  for (int axis = 0; axis < view.rank(); ++axis) view = crop(std::move(view), axis, box[axis]);
  return view;
}

std::vector<Box> merged(std::vector<Box> boxes) {
  constexpr double kTolerableGrowth = 1.25;
  constexpr std::size_t kMaxBoxes = 16;
  std::vector<Box> kept;
  while (!boxes.empty()) {
    Box box = std::move(boxes.back());
    boxes.pop_back();
    const auto near = std::ranges::find_if(kept, [&](const Box& other) {
      return volume(hull(box, other)) <= kTolerableGrowth * (volume(box) + volume(other)) ||
             kept.size() == kMaxBoxes;
    });
    if (near == kept.end()) {
      kept.push_back(std::move(box));
    } else {
      boxes.push_back(hull(box, *near));
      kept.erase(near);
    }
  }
  return kept;
}

StorageLayout::StorageLayout(const View& view, std::int64_t count) {
  std::int64_t outer = count;
  const auto add_axis = [&](std::int64_t stride) {
    shape_.push_back(outer / stride);
    strides_.push_back(outer = stride);
  };
  for (const int axis : memory_order(view)) {
    const std::int64_t stride = std::abs(view.strides[axis]);
    if (varies_along(view, axis) && stride < outer && outer % stride == 0 &&
        (stride == 1 || rank() + 1 < kMaxRank))
      add_axis(stride);
  }
  if (outer > 1 || shape_.empty()) add_axis(1);
}

int StorageLayout::axis_of(std::int64_t stride) const {
  const auto divides = [&](std::int64_t own) { return stride % own == 0; };
  return static_cast<int>(std::ranges::find_if(strides_, divides) - strides_.begin());
}

Box StorageLayout::bounds(const View& view) const {
  Box box;
  for (int axis = 0; axis < rank(); ++axis)
    box.push_back({position(view.offset, axis), position(view.offset, axis) + 1});
  for (int along = 0; along < view.rank(); ++along) {
    const int axis = axis_of(view.strides[along]);
    const std::int64_t travel = view.strides[along] / strides_[axis] * (view.shape[along] - 1);
    (travel < 0 ? box[axis].begin : box[axis].end) += travel;
  }
  for (int axis = rank() - 1; axis >= 0; --axis) {
    const auto [begin, end] = box[axis];
    if (begin >= 0 && end <= shape_[axis] && shape_[axis] > kShortAxis) continue;
    box[axis] = {0, shape_[axis]};
    if (axis == 0) break;
    box[axis - 1].begin += divide_down(begin, shape_[axis]);
    box[axis - 1].end += divide_down(end - 1, shape_[axis]);
  }
  return box;
}

Box StorageLayout::positions(const View& view, const Box& box) const {
  Box result = whole(view.shape);
  for (int along = 0; along < view.rank(); ++along) {
    if (view.shape[along] > 1) result[along] = box[axis_of(view.strides[along])];
  }
  return result;
}

View StorageLayout::relocated(View view, const Box& piece, StorageId storage) const {
  const Strides steps = dense_strides(extents(piece));
  std::int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis)
    offset += (position(view.offset, axis) - piece[axis].begin) * steps[axis];
  for (std::int64_t& stride : view.strides) {
    const int axis = axis_of(stride);
    stride = stride / strides_[axis] * steps[axis];
  }
  view.offset = offset;
  view.storage = storage;
  return view;
}

}  // namespace impasto::tiles
