// Weights that a network computes are packed on the device, through a gather table. The table comes from
// running the host's packing on weights that are marks of their own positions, so each kernel's layout is
// written down only once.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "graph/view.h"

namespace impasto {

/// From this bit pattern on, marks are normal floats, which do not change when they are added to zero.
constexpr std::uint32_t kFirstWeightMark = 0x00800000;

/// Returns a mark for each element of the storage, up to the view's last one.
inline std::vector<std::uint32_t> weight_marks(const View& view) {
  std::int64_t last = view.offset;
  for (int axis = 0; axis < view.rank(); ++axis)
    last += (view.shape[axis] - 1) * std::max<std::int64_t>(view.strides[axis], 0);
  std::vector<std::uint32_t> marks(last + 1);
  std::iota(marks.begin(), marks.end(), kFirstWeightMark);
  return marks;
}

}  // namespace impasto
