// Operations that pick and place elements by computed positions.
#pragma once

#include "graph/builder.h"

namespace impasto {

/// Refuses indices that are not int32 or int64, and constant ones outside `[-extent, extent)`.
void check_indices(const Value& indices, std::int64_t extent);

/// The axes of `indices` take the place of `axis`.
Value gather(const Value& data, const Value& indices, int axis);
/// The result has the shape of `indices`, which replace the position along `axis`.
Value gather_elements(const Value& data, const Value& indices, int axis);
/// The reverse: see `Scatter`.
Value scatter(const Value& data, const Value& indices, const Value& updates, int axis,
              std::optional<Op> combine);

/// A new `axis` has the `depth` classes: see `OneHot`.
Value one_hot(const Value& indices, int axis, std::int64_t depth, const Value& values, bool wraps);

/// The positions along `axis` of the `count` most extreme elements: see `TopK`.
Value top_positions(const Value& x, int axis, std::int64_t count, bool largest);

}  // namespace impasto
