// Data movement: transposes, slices, reshapes, concatenation and padding. These return a view where they can,
// and emit a step only where they must.
#pragma once

#include <vector>

#include "graph/program_builder.h"

namespace impasto {

inline Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Value transpose(const Value& x, const AxisOrder& order) { return x.with(permuted(x, order)); }
inline Value slice(const Value& x, int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1) {
  return x.with(sliced(x, axis, start, count, step));
}
Value expand(const Value& x, const Shape& shape);
/// Inserts an axis of extent 1, like `unsqueeze`.
Value insert_axis(const Value& x, int axis);
Value move_axis(const Value& x, int from, int to);
/// Reshapes a vector or a scalar to `rank` axes, with all its elements along `axis`.
Value along_axis(const Value& row, int axis, int rank);

/// Sliding windows along one axis: `count` of them, `stride` apart, each of `taps` elements that are
/// `dilation` apart.
struct Windows {
  std::int64_t taps = 1;
  std::int64_t count = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
};

/// Views `axis` as sliding windows, which must lie inside it, and appends an axis for their taps. It is like
/// PyTorch's `Tensor.unfold`.
Value unfold(const Value& x, int axis, const Windows& windows);

/// Reshapes in row-major order, with a copy only if strides cannot express the result.
Value reshape(const Value& x, const Shape& shape);
Value concat(std::vector<Value> parts, int axis);
/// Pads each axis. Negative amounts crop, and cropping happens before padding.
Value pad(const Value& x, const Shape& before, const Shape& after, Border border, double constant = 0);

}  // namespace impasto
