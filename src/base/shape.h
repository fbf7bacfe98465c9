#pragma once

#include <cstdint>
#include <string>

#include "impasto/tensor.h"

namespace impasto {

constexpr int kMaxRank = 8;
/// The maximum number of elements in a tensor. A 64-channel feature map of a gigapixel image fits, and byte
/// counts stay far from overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

/// The distance between neighbouring elements along each axis, in elements.
using Strides = std::vector<std::int64_t>;

/// Returns the product of the extents. Throws for a negative extent, or past `kMaxRank` or `kMaxElements`.
std::int64_t element_count(const Shape& shape);

/// Returns the strides of a contiguous row-major array.
Strides dense_strides(const Shape& shape);

/// Broadcasts two shapes by NumPy's rules. Throws if they are incompatible.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Formats a shape as in "[1, 3, ?, ?]", where "?" stands for a negative (dynamic) extent.
std::string to_string(const Shape& shape);

}  // namespace impasto
