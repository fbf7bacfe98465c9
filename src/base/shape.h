#pragma once

#include <cstdint>
#include <string>

#include "impasto/tensor.h"

namespace impasto {

constexpr int kMaxRank = 8;
/// A 64-channel layer of a gigapixel picture fits, and byte counts stay far from overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

/// Steps between neighbours along each axis, in elements.
using Strides = std::vector<std::int64_t>;

/// Refuses negative extents, and shapes past `kMaxRank` or `kMaxElements`.
std::int64_t element_count(const Shape& shape);

/// The strides of a row-major array.
Strides dense_strides(const Shape& shape);

/// The shape that NumPy's rule broadcasts both to. Refuses shapes that do not match.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Such as "[1, 3, ?, ?]"; negative extents show as "?".
std::string to_string(const Shape& shape);

}  // namespace impasto
