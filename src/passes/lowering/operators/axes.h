// Helpers that several operators share, which rearrange one axis or the memory order.
#pragma once

#include "graph/operations/movement.h"

namespace impasto::lowering {

/// Returns `x` in row-major layout, so that every reshape of it is a view. It copies only if needed.
inline Value contiguous(const Value& x) {
  if (is_dense(x)) return x;
  Value copy = x.builder->allocate(x.type, x.shape);
  x.builder->emit(Elementwise{.inputs = {x}, .output = copy});
  return copy;
}

/// Splits `axis` into two of these extents.
inline Value split_axis(const Value& x, int axis, std::int64_t outer, std::int64_t inner) {
  Shape shape = x.shape;
  shape[axis] = inner;
  shape.insert(shape.begin() + axis, outer);
  return reshape(x, shape);
}

/// Merges `axis` with the next one.
inline Value merge_with_next(const Value& x, int axis) {
  Shape shape = x.shape;
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(x, shape);
}

/// Selects one position of `axis`, and drops that axis.
inline Value pick(const Value& x, int axis, std::int64_t position) {
  Shape shape = x.shape;
  shape.erase(shape.begin() + axis);
  return reshape(slice(x, axis, position, 1), shape);
}

/// Pads one axis with a constant. Negative amounts crop.
inline Value pad_axis(const Value& x, int axis, std::int64_t before, std::int64_t after,
                      double constant = 0) {
  Shape befores(x.rank());
  Shape afters(x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, Border::Constant, constant);
}

}  // namespace impasto::lowering
