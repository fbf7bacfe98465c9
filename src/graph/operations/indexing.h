// Gathers, scatters and other operations on indices.
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// Throws for indices that are not int32 or int64, and for constant ones outside `[-extent, extent)`.
void check_indices(const Value& indices, std::int64_t extent);

/// Implements ONNX's Gather: the axes of `indices` replace `axis`. Evenly spaced constant indices give a
/// view.
Value gather(const Value& data, const Value& indices, int axis);
/// Implements ONNX's GatherElements: the result has the shape of `indices`, which replace the coordinate
/// along `axis`.
Value gather_elements(const Value& data, const Value& indices, int axis);
/// Emits a `Scatter`, the inverse of `gather_elements`.
Value scatter(const Value& data, const Value& indices, const Value& updates, int axis,
              std::optional<Op> combine);

/// Returns component `index` of each index tuple along the last axis. Exporters concatenate the tuples from
/// broadcast vectors, and this returns such a vector, so that the tuples need never be computed.
Value component_of(const Value& tuples, std::int64_t index);
/// Lowers `data[tuples] = updates` to concatenations, if the tuples are constant and enumerate a box of the
/// leading axes in row-major order. That is how PyTorch exports an assignment to a slice.
std::optional<Value> assign_slice(const Value& data, const Value& tuples, const Value& updates);

/// Emits a `OneHot`, whose `depth` classes lie along a new `axis`.
Value one_hot(const Value& indices, int axis, std::int64_t depth, const Value& values, bool wraps);

/// Emits a `TopK`, and returns the indices along `axis` of the `count` largest or smallest elements.
Value top_k_indices(const Value& x, int axis, std::int64_t count, bool largest);

}  // namespace impasto
