// Where the elements of a result go. There is no pass that assigns layouts: images are born pixel by pixel,
// and every other result follows its inputs.
#pragma once

#include <span>

#include "graph/program_builder.h"

namespace impasto {

/// Kernels gather this many channels from any layout; more must lie side by side.
constexpr std::int64_t kMaxScatteredChannels = 4;

/// The memory order for a result of this shape, made of `inputs` of the same rank.
AxisOrder order_following(std::span<const Value> inputs, const Shape& shape);

/// Likewise, for `parts` joined along `axis`.
AxisOrder order_of_join(std::span<const Value> parts, int axis, const Shape& shape);

/// For a copy of `source` whose axis `i` is merged into the axis `targets[i]` of `shape`. Each new axis goes
/// by the largest stride among its old ones, so that shuffles of pixels or of channels leave an image's
/// order.
AxisOrder order_of_merge(const Value& source, const AxisOrder& targets, const Shape& shape);

}  // namespace impasto
