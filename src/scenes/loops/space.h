// The vector maths that all scene kernels share. A kernel here is the body of a `ParallelFor`.
#pragma once

#include <cmath>
#include <cstdint>
#include <glm/common.hpp>
#include <glm/geometric.hpp>
#include <glm/mat3x3.hpp>
#include <glm/mat4x4.hpp>

#include "base/portable.h"
#include "base/rng.h"

namespace impasto::scenes {

using Vec2 = glm::vec2;
using Vec3 = glm::vec3;
using Vec4 = glm::vec4;
using Mat3 = glm::mat3;
using Mat4 = glm::mat4;
using Int2 = glm::ivec2;
using Int3 = glm::ivec3;
using Index = std::int64_t;

constexpr float kTimeStep = 1.0F / 60;  ///< The duration of a step, in seconds.
constexpr float kTwoPi = 6.2831853F;

/// Returns the sentinel position of a dead, unused or hidden element. Grids and the renderer skip such
/// elements.
IMPASTO_PORTABLE Vec3 invalid_position() { return Vec3(INFINITY); }
IMPASTO_PORTABLE bool is_valid(const Vec3& position) { return position.x < INFINITY; }

template <class T>
IMPASTO_PORTABLE float to_float(T number) {
  return static_cast<float>(number);
}

/// Clamps to 0..1, and maps NaN to 0.
IMPASTO_PORTABLE float saturate(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
IMPASTO_PORTABLE float squared(float x) { return x * x; }

template <class Vector>
IMPASTO_PORTABLE float squared_length(const Vector& vector) {
  return glm::dot(vector, vector);
}

/// Normalises a vector, or returns `fallback` if it is too short to have a direction.
template <class Vector>
IMPASTO_PORTABLE Vector safe_normalize(const Vector& vector, const Vector& fallback = Vector(0)) {
  const float length = glm::length(vector);
  return length > 1e-18F ? vector * (1 / length) : fallback;
}

template <class Vector>
IMPASTO_PORTABLE Vector clamp_length(const Vector& vector, float longest) {
  const float length = glm::length(vector);
  return length > longest ? vector * (longest / length) : vector;
}

IMPASTO_PORTABLE Vec2 direction_at(float angle) { return {std::cos(angle), std::sin(angle)}; }
IMPASTO_PORTABLE Vec2 xz(const Vec3& position) { return {position.x, position.z}; }
IMPASTO_PORTABLE Vec3 with_height(const Vec2& place, float height) { return {place.x, height, place.y}; }
IMPASTO_PORTABLE Vec3 transform_point(const Mat4& matrix, const Vec3& position) {
  return matrix * Vec4(position, 1);
}

/// Returns an orthonormal basis whose y is the unit vector `axis`, and whose x is as near to `side` as
/// possible.
IMPASTO_PORTABLE Mat3 basis_around(const Vec3& axis, const Vec3& side = {0.8F, 0.36F, 0.48F}) {
  Vec3 z = glm::cross(side, axis);
  if (squared_length(z) < 1e-6F)
    z = glm::cross(std::abs(axis.x) < 0.5F ? Vec3(1, 0, 0) : Vec3(0, 0, 1), axis);
  z = safe_normalize(z);
  return {glm::cross(axis, z), axis, z};
}

/// Interpolates a ramp of evenly spaced colours, at `t` from 0 to 1.
template <int kCount>
IMPASTO_PORTABLE Vec3 ramp(const Vec3 (&colours)[kCount], float t) {
  const float place = saturate(t) * (kCount - 1);
  const int below = glm::min(static_cast<int>(place), kCount - 2);
  return glm::mix(colours[below], colours[below + 1], place - to_float(below));
}

IMPASTO_PORTABLE float to_linear(float level) {
  return level <= 0.04045F ? level / 12.92F : std::pow((level + 0.055F) / 1.055F, 2.4F);
}

IMPASTO_PORTABLE float to_srgb(float light) {
  return light <= 0.0031308F ? 12.92F * saturate(light)
                             : 1.055F * std::pow(saturate(light), 1 / 2.4F) - 0.055F;
}

IMPASTO_PORTABLE std::uint8_t to_srgb8(float light) {
  return static_cast<std::uint8_t>(std::rint(255 * to_srgb(light)));
}

IMPASTO_PORTABLE float random_float(Rng& rng, float low = 0, float high = 1) {
  return to_float(rng.uniform(low, high));
}
/// Returns a uniform random point in the cube from -1 to 1.
IMPASTO_PORTABLE Vec3 random_vector(Rng& rng) {
  return {random_float(rng, -1), random_float(rng, -1), random_float(rng, -1)};
}

struct Box {
  Vec3 low{INFINITY};
  Vec3 high{-INFINITY};

  IMPASTO_PORTABLE Vec3 size() const { return high - low; }
  IMPASTO_PORTABLE Vec3 centre() const { return (low + high) / 2.0F; }
  IMPASTO_PORTABLE float longest() const { return glm::max(size().x, glm::max(size().y, size().z)); }
  IMPASTO_PORTABLE Box padded(float margin) const { return {low - margin, high + margin}; }
  IMPASTO_PORTABLE void include(const Vec3& point) {
    low = glm::min(low, point);
    high = glm::max(high, point);
  }
};

/// Indexes a dense 3D array of cells, in which x varies fastest and z slowest.
struct Lattice {
  Int3 cells;

  IMPASTO_PORTABLE Index count() const { return Index{cells.x} * cells.y * cells.z; }
  IMPASTO_PORTABLE int index_of(const Int3& cell) const {
    return (cell.z * cells.y + cell.y) * cells.x + cell.x;
  }
  IMPASTO_PORTABLE Int3 cell_at(Index index) const {
    const int row = static_cast<int>(index) / cells.x;
    return {static_cast<int>(index) % cells.x, row % cells.y, row / cells.y};
  }
  /// Returns the cell that contains `place`, which is measured in cells and is clamped to the lattice.
  IMPASTO_PORTABLE Int3 nearest(const Vec3& place) const {
    return glm::min(Vec3(cells - 1), glm::max(Vec3(0), place));
  }
};

}  // namespace impasto::scenes
