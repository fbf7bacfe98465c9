// Finds the nearest triangle or point at each sample. Shading comes later, once for each pixel.
#pragma once

#include "scenes/loops/atomics.h"
#include "scenes/loops/sums.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// A camera or the sun. On its film, x runs right and y down, and samples lie at halves.
struct Lens {
  Vec3 eye;
  Mat3 axes;  ///< Right, down and forward.
  Int2 size;
  float focal;  ///< Samples for a unit of length: at depth 1 or, if the rays are parallel, anywhere.
  float near;
  float far;  ///< Above 0 if the rays are parallel.

  IMPASTO_PORTABLE float scale_at(float depth) const { return far > 0 ? focal : focal / depth; }
  /// Above 0, and linear across a triangle on the film.
  IMPASTO_PORTABLE float nearness(float depth) const { return far > 0 ? far - depth : 1 / depth; }
  /// On the film, and the depth.
  IMPASTO_PORTABLE Vec3 project(const Vec3& position) const {
    const Vec3 seen = (position - eye) * axes;
    return {Vec2(seen) * scale_at(seen.z) + Vec2(size) / 2.0F, seen.z};
  }
  /// From a camera's eye to depth 1.
  IMPASTO_PORTABLE Vec3 ray(const Vec2& point) const {
    return axes * Vec3((point - Vec2(size) / 2.0F) / focal, 1);
  }
};

/// Film coordinates, depth and a point's radius. The depth is 0 for a vertex that cannot be drawn.
struct Project {
  IMPASTO_PORTABLE void operator()(Index index) const {
    constexpr float kGuardBand = 1 << 20;  // Within it, the edge functions fit 64 bits.
    const Vertex& vertex = vertices[index];
    const Vec3 point = lens.project(vertex.position);
    const bool is_drawn =
        point.z - vertex.radius > lens.near && std::abs(point.x) + std::abs(point.y) < kGuardBand;
    projected[index] = is_drawn ? Vec4(point, vertex.radius) : Vec4(0);
  }

  Lens lens;
  const Vertex* vertices;
  Vec4* projected;
};

/// Samples from `first` to `last`, both included.
struct Patch {
  static constexpr int kSide = 16;

  Int2 first{0};
  Int2 last{-1};

  /// Of at most `kSide` each way.
  IMPASTO_PORTABLE int pieces() const {
    if (last.x < first.x || last.y < first.y) return 0;
    const Int2 counts = (last - first) / kSide + 1;
    return counts.x * counts.y;
  }
  IMPASTO_PORTABLE Patch piece(int number) const {
    const int across = (last.x - first.x) / kSide + 1;
    const Int2 corner = first + kSide * Int2(number % across, number / across);
    return {corner, glm::min(corner + kSide - 1, last)};
  }
};

struct Film {
  static constexpr int kFine = 256;  ///< Corners snap to this part of a sample, so that edges leave no gaps.
  using Fine = glm::vec<2, long long>;

  Lens lens;
  const Vec4* projected;
  const Triangle* triangles;  ///< Null for points.
  Contest* samples;

  IMPASTO_PORTABLE static Fine snapped(const Vec4& point) {
    return {std::rint(point.x * kFine), std::rint(point.y * kFine)};
  }
  /// Twice the area of a triangle that is anticlockwise as it is seen.
  IMPASTO_PORTABLE static long long area(const Fine& a, const Fine& b, const Fine& c) {
    return (b.y - a.y) * (c.x - a.x) - (b.x - a.x) * (c.y - a.y);
  }
  /// No point is so small as to fall between the samples.
  IMPASTO_PORTABLE float radius_of(const Vec4& point) const {
    return glm::max(point.w * lens.scale_at(point.z), 0.71F);
  }

  IMPASTO_PORTABLE Patch around(const Vec2& low, const Vec2& high) const {
    const Vec2 size(lens.size);
    constexpr float kSnap = 1.0F / kFine;
    return {glm::clamp(glm::ceil(low - 0.5F - kSnap), Vec2(0), size),
            glm::clamp(glm::floor(high - 0.5F + kSnap), Vec2(-1), size - 1.0F)};
  }

  /// Empty for a shape that is hidden, or faces away.
  IMPASTO_PORTABLE Patch patch_of(int shape) const {
    if (triangles == nullptr) {
      const Vec4 point = projected[shape];
      return point.z == 0 ? Patch{} : around(Vec2(point) - radius_of(point), Vec2(point) + radius_of(point));
    }
    const Vec4 a = projected[triangles[shape].x];
    const Vec4 b = projected[triangles[shape].y];
    const Vec4 c = projected[triangles[shape].z];
    if (a.z == 0 || b.z == 0 || c.z == 0 || area(snapped(a), snapped(b), snapped(c)) <= 0) return {};
    return around(glm::min(a, glm::min(b, c)), glm::max(a, glm::max(b, c)));
  }

  IMPASTO_PORTABLE void draw(int shape, const Patch& patch) const {
    triangles == nullptr ? draw_ball(shape, patch) : draw_triangle(shape, patch);
  }

  IMPASTO_PORTABLE void draw_ball(int shape, const Patch& patch) const {
    const Vec4 point = projected[shape];
    for (int y = patch.first.y; y <= patch.last.y; ++y) {
      for (int x = patch.first.x; x <= patch.last.x; ++x) {
        const float inside = 1 - squared_length((Vec2(x, y) + 0.5F - Vec2(point)) / radius_of(point));
        if (inside >= 0) sample(x, y).enter(lens.nearness(point.z - point.w * std::sqrt(inside)), shape);
      }
    }
  }

  IMPASTO_PORTABLE void draw_triangle(int shape, const Patch& patch) const {
    Fine corners[3];
    Vec3 nearness;
    for (int i = 0; i < 3; ++i) {
      const Vec4 corner = projected[triangles[shape][i]];
      corners[i] = snapped(corner);
      nearness[i] = lens.nearness(corner.z);
    }
    const auto [a, b, c] = corners;
    nearness /= real(area(a, b, c));
    for (int y = patch.first.y; y <= patch.last.y; ++y) {
      for (int x = patch.first.x; x <= patch.last.x; ++x) {
        const Fine point(Index{x} * kFine + kFine / 2, Index{y} * kFine + kFine / 2);
        const glm::vec<3, long long> weights(area(point, b, c), area(a, point, c), area(a, b, point));
        if ((weights.x | weights.y | weights.z) >= 0)
          sample(x, y).enter(glm::dot(Vec3(weights), nearness), shape);
      }
    }
  }

  IMPASTO_PORTABLE Contest& sample(int x, int y) const { return samples[Index{y} * lens.size.x + x]; }
};

/// Larger shapes are left to `DrawPieces`, since one of a GPU's threads would take too long over them.
struct DrawSmall {
  IMPASTO_PORTABLE void operator()(Index shape) const {
    const Patch patch = film.patch_of(static_cast<int>(shape));
    if (patch.pieces() == 1) film.draw(static_cast<int>(shape), patch);
    pieces[shape] = patch.pieces() == 1 ? 0 : patch.pieces();
  }

  Film film;
  int* pieces;
};

/// Only the device knows how many pieces there are, so a fixed number of items share them.
struct DrawPieces {
  static constexpr int kItems = 1 << 16;

  IMPASTO_PORTABLE void operator()(Index item) const {
    const Index all = starts[shapes];
    for (auto piece = static_cast<int>(all * item / kItems); piece < all * (item + 1) / kItems; ++piece) {
      const int shape = maker_of(starts, shapes, piece);
      film.draw(shape, film.patch_of(shape).piece(piece - starts[shape]));
    }
  }

  Film film;
  const int* starts;
  int shapes;
};

}  // namespace impasto::scenes
