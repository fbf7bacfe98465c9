// Conversions between the public API's vectors and GLM's, and checks of user input.
#pragma once

#include <span>

#include "base/fail.h"
#include "impasto/meshes.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

inline Vec3 to_glm(const Vector3& vector) { return {vector[0], vector[1], vector[2]}; }
inline Vector3 from_glm(const Vec3& vector) { return {vector.x, vector.y, vector.z}; }

inline bool is_finite(const Vec3& vector) {
  return std::isfinite(vector.x) && std::isfinite(vector.y) && std::isfinite(vector.z);
}

/// Returns `number`, or throws if it is outside the range or NaN.
template <class Number>
Number check_range(std::string_view what, Number number, double low, double high) {
  if (const auto value = static_cast<double>(number); !(value >= low && value <= high))
    fail("{} is from {} to {}, not {}", what, low, high, number);
  return number;
}

/// Throws if the mesh's arrays differ in length, or a vertex index is out of range.
void check_mesh(const Mesh& mesh);
/// Returns the bounding box of the finite points. Throws if it has no extent, or if its size or position is
/// unusable in float32.
Box bounds_of(std::span<const Vector3> points);

}  // namespace impasto::scenes
