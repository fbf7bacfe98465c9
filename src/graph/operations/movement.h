// Operations that move elements, or only look at them differently. They emit a step only where they must.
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
/// The new axis has extent 1.
Value insert_axis(const Value& x, int axis);
Value move_axis(const Value& x, int from, int to);
/// A row, or one number, as a value of this rank that varies only along `axis`.
Value along_axis(const Value& row, int axis, int rank);

/// `count` windows, `stride` apart, of `taps` elements that are `dilation` apart.
struct Windows {
  std::int64_t taps = 1;
  std::int64_t count = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
};

/// Makes `axis` count windows, which lie inside it, and adds a last axis for their taps.
Value unfold(const Value& x, int axis, const Windows& windows);

/// Keeps the row-major order of the elements.
Value reshape(const Value& x, const Shape& shape);
Value concat(std::vector<Value> parts, int axis);
/// Negative amounts crop, and do so first.
Value pad(const Value& x, const Shape& before, const Shape& after, Border border, double constant = 0);

}  // namespace impasto
