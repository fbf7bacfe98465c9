#include "backends/cpu/blocks.h"

#include <numeric>

#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

/// Returns an outer axis along which some view is contiguous while it is strided along the last, as in a
/// transpose.
std::optional<int> crossing_axis(const std::vector<View>& views) {
  for (const View& view : views) {
    for (int axis = 0; axis + 1 < view.rank() && std::abs(view.strides.back()) > 1; ++axis) {
      if (view.strides[axis] == 1 && view.shape[axis] > 1) return axis;
    }
  }
  return std::nullopt;
}

Index min_stride(const std::vector<View>& views, int axis) {
  Index result = std::numeric_limits<Index>::max();
  for (const View& view : views) {
    if (varies_along(view, axis)) result = std::min(result, std::abs(view.strides[axis]));
  }
  return result;
}

/// Swaps longer outer axes in for short inner ones, as in a pixel shuffle, which would make tiny blocks.
void lengthen_blocks(std::vector<View>& views) {
  constexpr Index kFewElements = 512;
  const int rank = views[0].rank();
  for (int axis = rank - 3; axis < rank - 1 && rank > 3; ++axis) {
    const Shape& shape = views[0].shape;
    const auto longest = std::max_element(shape.begin(), shape.end() - 3);
    if (element_count({shape.end() - 3, shape.end()}) >= kFewElements || *longest <= shape[axis]) continue;
    AxisOrder order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order[longest - shape.begin()]);
    for (View& view : views) view = permuted(view, order);
  }
}

std::vector<View> merged(std::vector<View> views) {
  merge_axes(views);
  for (View& view : views) view = with_rank(view, 3);
  if (const std::optional<int> axis = crossing_axis(views)) {
    AxisOrder order(views[0].rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + *axis, order.begin() + *axis + 1, order.end() - 1);
    // This order keeps consecutive blocks close together in every view.
    std::stable_sort(order.begin(), order.end() - 2,
                     [&](int a, int b) { return min_stride(views, a) > min_stride(views, b); });
    for (View& view : views) view = permuted(view, order);
  }
  lengthen_blocks(views);
  return views;
}

}  // namespace

Box Block::box(const Dispatch& dispatch, const View& view) const {
  const Index* last = &view.strides.back();
  const Box whole{dispatch.address(view), view.type, {last[-2], last[-1], last[0]}, outgrows_caches(view)};
  return whole.shifted(
      std::inner_product(view.strides.begin(), view.strides.end(), origin.begin(), Index{0}));
}

Blocks::Blocks(Shape shape, Index elements, const Extents& min_extents) : shape_(std::move(shape)) {
  const Index* extents = &shape_.back() - 2;
  for (int axis = 0; axis < 3; ++axis) max_extents_[axis] = std::min(min_extents[axis], extents[axis]);
  for (int axis = 2; axis >= 0; --axis) {
    const Index others = max_extents_[(axis + 1) % 3] * max_extents_[(axis + 2) % 3];
    const Index pieces = divide_up(extents[axis], std::max(elements / others, max_extents_[axis]));
    const Index even = divide_up(extents[axis], pieces);
    max_extents_[axis] = std::min(even > kLineFloats ? round_up(even, kLineFloats) : even, extents[axis]);
    count_ *= divide_up(extents[axis], max_extents_[axis]);
  }
  count_ *= element_count({shape_.begin(), shape_.end() - 3});
}

Block Blocks::operator[](Index item) const {
  Block block;
  const int outer = static_cast<int>(shape_.size()) - 3;
  for (int axis = outer + 2; axis >= 0; --axis) {
    const Index step = axis < outer ? 1 : max_extents_[axis - outer];
    const Index pieces = divide_up(shape_[axis], step);
    block.origin[axis] = item % pieces * step;
    item /= pieces;
    if (axis >= outer) block.extents[axis - outer] = std::min(step, shape_[axis] - block.origin[axis]);
  }
  return block;
}

std::vector<View> merge_leading_axes(const std::vector<View>& views, int kept) {
  std::vector<View> result = leading_axes(views, kept);
  for (std::size_t i = 0; i < views.size(); ++i) {
    result[i].shape.insert(result[i].shape.end(), views[i].shape.end() - kept, views[i].shape.end());
    result[i].strides.insert(result[i].strides.end(), views[i].strides.end() - kept, views[i].strides.end());
    result[i] = with_rank(result[i], 3);
  }
  return result;
}

// A transpose needs several rows in each block, so that it uses whole cache lines on both sides.
Traversal::Traversal(std::vector<View> unmerged)
    : views(merged(std::move(unmerged))),
      blocks(views[0].shape, kTaskElements, {1, crossing_axis(views) ? 64 : 1, 1}) {}

}  // namespace impasto::cpu
