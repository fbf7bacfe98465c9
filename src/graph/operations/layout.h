// Layout propagation, which chooses the memory order of each result. No pass assigns layouts: images start
// channels-last, and every other result follows its inputs.
#pragma once

#include <span>

#include "graph/program_builder.h"

namespace impasto {

/// Kernels load up to this many channels with any stride. More channels must be contiguous.
constexpr std::int64_t kMaxStridedChannels = 4;

/// Returns the memory order for a result of this shape that is computed from `inputs` of the same rank.
AxisOrder order_following(std::span<const Value> inputs, const Shape& shape);

/// Returns the memory order for the concatenation of `parts` along `axis`.
AxisOrder order_of_concat(std::span<const Value> parts, int axis, const Shape& shape);

/// Returns the memory order for a copy of `source` whose axis `i` is merged into the axis `targets[i]` of
/// `shape`. Each new axis is ranked by the largest stride among its old ones, so that pixel shuffles and
/// channel shuffles preserve an image's layout.
AxisOrder order_of_merge(const Value& source, const AxisOrder& targets, const Shape& shape);

}  // namespace impasto
