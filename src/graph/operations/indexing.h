// Operations that pick and place elements by computed positions.
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// Refuses indices that are not int32 or int64, and constant ones outside `[-extent, extent)`.
void check_indices(const Value& indices, std::int64_t extent);

/// The axes of `indices` take the place of `axis`. Constant indices that are evenly spaced give a view.
Value gather(const Value& data, const Value& indices, int axis);
/// The result has the shape of `indices`, which replace the position along `axis`.
Value gather_elements(const Value& data, const Value& indices, int axis);
/// The reverse: see `Scatter`.
Value scatter(const Value& data, const Value& indices, const Value& updates, int axis,
              std::optional<Op> combine);

/// The element `index` of each tuple along the last axis. Exporters join the tuples from broadcast rows, and
/// this gives such a row back, so that the tuples need never be computed.
Value component_of(const Value& tuples, std::int64_t index);
/// `data[tuples] = updates` as concatenations, if the tuples are constant and name a box of the leading axes
/// in row-major order. That is how PyTorch exports an assignment to a slice.
std::optional<Value> assign_slice(const Value& data, const Value& tuples, const Value& updates);

/// A new `axis` has the `depth` classes: see `OneHot`.
Value one_hot(const Value& indices, int axis, std::int64_t depth, const Value& values, bool wraps);

/// The positions along `axis` of the `count` most extreme elements: see `TopK`.
Value top_positions(const Value& x, int axis, std::int64_t count, bool largest);

}  // namespace impasto
