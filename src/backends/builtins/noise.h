#pragma once

#include <cmath>

#include "backends/builtins/image.h"

namespace impasto::builtins {

/// Returns the dot product of `offset` with the gradient at a lattice point. A hash of the point picks that
/// gradient from the 12 edge directions of a cube.
IMPASTO_PORTABLE float gradient_dot(const int (&cell)[3], const float (&offset)[3]) {
  std::uint32_t hash = 0;
  for (const int coordinate : cell) {
    hash = (hash ^ static_cast<std::uint32_t>(coordinate)) * 0x9E3779B1U + 1;
    hash ^= hash >> 15;
  }
  const std::uint32_t unused = (hash >> 8) % 3;
  const float first = unused == 0 ? offset[1] : offset[0];
  const float second = unused == 2 ? offset[1] : offset[2];
  return ((hash & 1) != 0 ? first : -first) + ((hash & 2) != 0 ? second : -second);
}

/// Returns 3D simplex noise, which is smooth and lies in [-1, 1].
IMPASTO_PORTABLE float simplex(float x, float y, float z) {
  constexpr float kSkew = 1.0F / 3;
  constexpr float kUnskew = 1.0F / 6;
  constexpr float kFullRange = 76;
  const float point[3] = {x, y, z};
  int origin[3];
  for (int i = 0; i < 3; ++i) origin[i] = static_cast<int>(std::floor(point[i] + (x + y + z) * kSkew));
  float within[3];
  for (int i = 0; i < 3; ++i)
    within[i] = point[i] - static_cast<float>(origin[i]) +
                static_cast<float>(origin[0] + origin[1] + origin[2]) * kUnskew;
  // The corners of the simplex are reached by unit steps along the axes, in order of decreasing offset.
  const int order[3] = {int{within[1] > within[0]} + int{within[2] > within[0]},
                        int{within[0] >= within[1]} + int{within[2] > within[1]},
                        int{within[0] >= within[2]} + int{within[1] >= within[2]}};
  float sum = 0;
  for (int corner = 0; corner < 4; ++corner) {
    int cell[3];
    float offset[3];
    float falloff = 0.5F;
    for (int i = 0; i < 3; ++i) {
      const int step = order[i] < corner ? 1 : 0;
      cell[i] = origin[i] + step;
      offset[i] = within[i] - static_cast<float>(step) + static_cast<float>(corner) * kUnskew;
      falloff -= offset[i] * offset[i];
    }
    if (falloff > 0) sum += falloff * falloff * falloff * falloff * gradient_dot(cell, offset);
  }
  return kFullRange * sum;
}

/// Generates the feedback noise: three layers of simplex noise, of which the finer ones change more slowly.
struct FillNoise {
  IMPASTO_PORTABLE void operator()(std::int64_t index) const {
    constexpr float kFrequencies[] = {0.72F, 33.3F, 62.5F};  // The unit is noise cells per image side.
    constexpr float kSpeeds[] = {5.3F, 3.4F, 2.9F};
    const Point point = noise.point_of(index);
    const float u = (point.x + 0.5F) / static_cast<float>(noise.width);
    const float v = (point.y + 0.5F) / static_cast<float>(noise.height);
    float sum = 0;
    for (int i = 0; i < 3; ++i) {
      if (amplitudes[i] != 0)
        sum += amplitudes[i] * simplex(kFrequencies[i] * u, kFrequencies[i] * v, kSpeeds[i] * seconds);
    }
    noise.pixels[index] = sum;
  }

  Image<float> noise;
  float amplitudes[3];
  float seconds;
};

}  // namespace impasto::builtins
