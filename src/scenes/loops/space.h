// The geometry that all of the scenes' loops share.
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

constexpr float kTick = 1.0F / 60;  ///< The seconds of a step.
constexpr float kTurn = 6.2831853F;

/// The position of what is dead, unused or hidden. Grids and the renderer pass over it.
IMPASTO_PORTABLE Vec3 nowhere() { return Vec3(INFINITY); }
IMPASTO_PORTABLE bool is_somewhere(const Vec3& position) { return position.x < INFINITY; }

template <class T>
IMPASTO_PORTABLE float real(T number) {
  return static_cast<float>(number);
}

/// Into 0..1, with NaN at 0.
IMPASTO_PORTABLE float saturate(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
IMPASTO_PORTABLE float squared(float x) { return x * x; }

template <class Vector>
IMPASTO_PORTABLE float squared_length(const Vector& vector) {
  return glm::dot(vector, vector);
}

/// `otherwise` for a vector too short to have a direction.
template <class Vector>
IMPASTO_PORTABLE Vector unit(const Vector& vector, const Vector& otherwise = Vector(0)) {
  const float length = glm::length(vector);
  return length > 1e-18F ? vector * (1 / length) : otherwise;
}

template <class Vector>
IMPASTO_PORTABLE Vector capped(const Vector& vector, float longest) {
  const float length = glm::length(vector);
  return length > longest ? vector * (longest / length) : vector;
}

IMPASTO_PORTABLE Vec2 along(float angle) { return {std::cos(angle), std::sin(angle)}; }
IMPASTO_PORTABLE Vec2 on_floor(const Vec3& position) { return {position.x, position.z}; }
IMPASTO_PORTABLE Vec3 lifted(const Vec2& place, float height) { return {place.x, height, place.y}; }
IMPASTO_PORTABLE Vec3 moved(const Mat4& move, const Vec3& position) { return move * Vec4(position, 1); }

/// A rotation that takes y to the unit vector `axis`, and x as near to `side` as it can.
IMPASTO_PORTABLE Mat3 frame_around(const Vec3& axis, const Vec3& side = {0.8F, 0.36F, 0.48F}) {
  Vec3 z = glm::cross(side, axis);
  if (squared_length(z) < 1e-6F)
    z = glm::cross(std::abs(axis.x) < 0.5F ? Vec3(1, 0, 0) : Vec3(0, 0, 1), axis);
  z = unit(z);
  return {glm::cross(axis, z), axis, z};
}

/// The colour at `share` of the way through evenly spaced ones.
template <int kCount>
IMPASTO_PORTABLE Vec3 ramp(const Vec3 (&colours)[kCount], float share) {
  const float place = saturate(share) * (kCount - 1);
  const int below = glm::min(static_cast<int>(place), kCount - 2);
  return glm::mix(colours[below], colours[below + 1], place - real(below));
}

IMPASTO_PORTABLE float to_linear(float level) {
  return level <= 0.04045F ? level / 12.92F : std::pow((level + 0.055F) / 1.055F, 2.4F);
}

IMPASTO_PORTABLE float to_srgb(float light) {
  return light <= 0.0031308F ? 12.92F * saturate(light)
                             : 1.055F * std::pow(saturate(light), 1 / 2.4F) - 0.055F;
}

IMPASTO_PORTABLE std::uint8_t to_byte(float light) {
  return static_cast<std::uint8_t>(std::rint(255 * to_srgb(light)));
}

IMPASTO_PORTABLE float roll(Rng& rng, float low = 0, float high = 1) { return real(rng.uniform(low, high)); }
/// In the cube from -1 to 1.
IMPASTO_PORTABLE Vec3 roll_vector(Rng& rng) { return {roll(rng, -1), roll(rng, -1), roll(rng, -1)}; }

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

/// Cells in rows along x, and those in sheets along y.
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
  /// The nearest cell to any place, in cells.
  IMPASTO_PORTABLE Int3 nearest(const Vec3& place) const {
    return glm::min(Vec3(cells - 1), glm::max(Vec3(0), place));
  }
};

}  // namespace impasto::scenes
