// Between the public API's vectors and the library's own.
#pragma once

#include <span>

#include "base/fail.h"
#include "impasto/meshes.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

inline Vec3 own(const Vector3& vector) { return {vector[0], vector[1], vector[2]}; }
inline Vector3 given(const Vec3& vector) { return {vector.x, vector.y, vector.z}; }

inline bool is_finite(const Vec3& vector) {
  return std::isfinite(vector.x) && std::isfinite(vector.y) && std::isfinite(vector.z);
}

/// Refuses a number that is outside the range, or NaN.
template <class Number>
Number within(std::string_view what, Number number, double low, double high) {
  if (const auto value = static_cast<double>(number); !(value >= low && value <= high))
    fail("{} is from {} to {}, not {}", what, low, high, number);
  return number;
}

/// Refuses arrays of unequal lengths, and corners that are no vertices.
void check_mesh(const Mesh& mesh);
/// Of the finite ones. Refuses points that have no extent, or one that float32 cannot work in.
Box bounds_of(std::span<const Vector3> points);

}  // namespace impasto::scenes
