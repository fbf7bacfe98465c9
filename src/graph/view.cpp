#include "graph/view.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/fail.h"

namespace impasto {
namespace {

Shape pick(const Shape& values, const AxisOrder& order) {
  Shape result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

}  // namespace

bool same_elements(const View& a, const View& b) {
  if (a.storage != b.storage || a.offset != b.offset || a.shape != b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

std::int64_t row_start(const View& view, std::int64_t index) {
  std::int64_t offset = view.offset;
  for (int axis = view.rank() - 2; axis >= 0; index /= view.shape[axis--])
    offset += index % view.shape[axis] * view.strides[axis];
  return offset;
}

View permuted(const View& view, const AxisOrder& order) {
  return {view.storage, view.type, view.offset, pick(view.shape, order), pick(view.strides, order)};
}

View transposed(View matrices) {
  std::swap(matrices.shape.back(), matrices.shape.end()[-2]);
  std::swap(matrices.strides.back(), matrices.strides.end()[-2]);
  return matrices;
}

AxisOrder inverse(const AxisOrder& order) {
  AxisOrder result(order.size());
  for (std::size_t position = 0; position < order.size(); ++position) {
    result[order[position]] = static_cast<int>(position);
  }
  return result;
}

View sliced(View view, int axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  if (count > 0) view.offset += start * view.strides[axis];
  if (count > 1) view.strides[axis] *= step;
  view.shape[axis] = count;
  return view;
}

View with_rank(View view, int rank) {
  const int missing = std::max(rank - view.rank(), 0);
  view.shape.insert(view.shape.begin(), missing, 1);
  view.strides.insert(view.strides.begin(), missing, 0);
  return view;
}

View broadcast(const View& view, const Shape& shape) {
  if (broadcast_shapes(view.shape, shape) != shape) {
    fail("shape {} does not repeat to {}", to_string(view.shape), to_string(shape));
  }
  View result{view.storage, view.type, view.offset, shape, Strides(shape.size(), 0)};
  const int first = result.rank() - view.rank();
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1) result.strides[first + axis] = view.strides[axis];
  }
  return result;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  const std::int64_t count = view.count();
  if (element_count(shape) != count) return std::nullopt;
  View result{view.storage, view.type, view.offset, shape, dense_strides(shape)};
  if (count == 0) return result;

  // From the innermost axis out, each new axis is split off a run of evenly spaced elements.
  int next_axis = view.rank() - 1;
  std::int64_t run_length = 1;
  std::int64_t run_stride = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    for (; run_length % shape[axis] != 0; --next_axis) {
      if (view.shape[next_axis] == 1) continue;
      if (run_length == 1) run_stride = view.strides[next_axis];
      if (view.strides[next_axis] != run_length * run_stride) return std::nullopt;
      run_length *= view.shape[next_axis];
    }
    result.strides[axis] = run_stride;
    run_stride *= shape[axis];
    run_length /= shape[axis];
  }
  return result;
}

AxisOrder memory_order(const View& view) {
  AxisOrder order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return std::abs(view.strides[axis]); });
  return order;
}

bool is_dense(const View& view) {
  std::int64_t stride = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return true;
}

bool covers(const View& view, std::int64_t count) {
  return view.offset == 0 && view.count() == count && is_dense(permuted(view, memory_order(view)));
}

std::int64_t distinct_count(const View& view) {
  std::int64_t count = 1;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] != 0 || view.shape[axis] == 0) count *= view.shape[axis];
  }
  return count;
}

View distinct_part(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = std::min<std::int64_t>(view.shape[axis], 1);
  }
  return view;
}

void merge_axes(std::span<View> views) {
  const AxisOrder order = memory_order(views[0]);
  const Shape extents = views[0].shape;
  Shape shape;
  AxisOrder kept;  // The innermost of the original axes in each merged axis.
  for (const int axis : order) {
    if (extents[axis] == 1) continue;
    const auto continues = [&](const View& view) {
      return view.strides[kept.back()] == view.strides[axis] * extents[axis];
    };
    if (!kept.empty() && std::ranges::all_of(views, continues)) {
      shape.back() *= extents[axis];
      kept.back() = axis;
    } else {
      shape.push_back(extents[axis]);
      kept.push_back(axis);
    }
  }
  for (View& view : views) {
    view.strides = kept.empty() ? Strides{1} : pick(view.strides, kept);
    view.shape = kept.empty() ? Shape{1} : shape;
  }
}

std::vector<View> leading_axes(std::vector<View> views, int inner) {
  for (View& view : views) {
    view.shape.resize(view.shape.size() - inner);
    view.strides.resize(view.shape.size());
  }
  merge_axes(views);
  return views;
}

std::optional<View> reindexed(const View& operand, const View& from, const View& to) {
  const AxisOrder order = memory_order(to);
  const std::optional<View> result = reshaped(permuted(operand, memory_order(from)), pick(to.shape, order));
  if (!result) return std::nullopt;
  return permuted(*result, inverse(order));
}

}  // namespace impasto
