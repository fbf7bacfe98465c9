// A compute rasteriser, which writes a visibility buffer: the nearest triangle or point at each sample, found
// by atomic max. Shading is deferred to shading.h.
#pragma once

#include "scenes/loops/atomics.h"
#include "scenes/loops/scan.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// The camera's perspective projection, or the sun's orthographic one. In screen space x runs right and y
/// down, and the samples lie at half-integer coordinates.
struct Projection {
  Vec3 eye;
  Mat3 axes;  ///< The right, down and forward directions.
  Int2 size;
  float focal;  ///< The number of samples per unit of length: at depth 1, or at any depth if orthographic.
  float near;
  float far;  ///< A positive value makes the projection orthographic.

  IMPASTO_PORTABLE float scale_at(float depth) const { return far > 0 ? focal : focal / depth; }
  /// Returns a reversed depth, which is positive, larger for nearer points, and linear in screen space.
  IMPASTO_PORTABLE float nearness(float depth) const { return far > 0 ? far - depth : 1 / depth; }
  /// Returns the screen coordinates and the depth of a position.
  IMPASTO_PORTABLE Vec3 project(const Vec3& position) const {
    const Vec3 seen = (position - eye) * axes;
    return {Vec2(seen) * scale_at(seen.z) + Vec2(size) / 2.0F, seen.z};
  }
  /// Returns the ray from a perspective camera's eye through `point`, scaled to depth 1.
  IMPASTO_PORTABLE Vec3 ray(const Vec2& point) const {
    return axes * Vec3((point - Vec2(size) / 2.0F) / focal, 1);
  }
};

/// Writes each vertex's screen coordinates, depth and point radius. A culled vertex has the depth 0.
struct ProjectVertices {
  IMPASTO_PORTABLE void operator()(Index index) const {
    constexpr float kGuardBand = 1 << 20;  // Within the guard band, the edge functions fit 64 bits.
    const Vertex& vertex = vertices[index];
    const Vec3 point = projection.project(vertex.position);
    const bool is_drawn =
        point.z - vertex.radius > projection.near && std::abs(point.x) + std::abs(point.y) < kGuardBand;
    projected[index] = is_drawn ? Vec4(point, vertex.radius) : Vec4(0);
  }

  Projection projection;
  const Vertex* vertices;
  Vec4* projected;
};

/// A rectangle of samples, from `first` to `last` inclusive.
struct SampleRect {
  static constexpr int kTileSide = 16;

  Int2 first{0};
  Int2 last{-1};

  /// Returns the number of tiles, of at most `kTileSide` samples a side, that cover the rectangle.
  IMPASTO_PORTABLE int tile_count() const {
    if (last.x < first.x || last.y < first.y) return 0;
    const Int2 counts = (last - first) / kTileSide + 1;
    return counts.x * counts.y;
  }
  IMPASTO_PORTABLE SampleRect tile_at(int number) const {
    const int across = (last.x - first.x) / kTileSide + 1;
    const Int2 corner = first + kTileSide * Int2(number % across, number / across);
    return {corner, glm::min(corner + kTileSide - 1, last)};
  }
};

struct VisibilityBuffer {
  /// Vertices snap to this many steps per sample, so that shared edges leave no gaps.
  static constexpr int kSubpixels = 256;
  using FixedPoint = glm::vec<2, long long>;

  Projection projection;
  const Vec4* projected;
  const Triangle* triangles;  ///< The index buffer. It is null for a point cloud.
  AtomicArgMax* samples;

  IMPASTO_PORTABLE static FixedPoint snapped(const Vec4& point) {
    return {std::rint(point.x * kSubpixels), std::rint(point.y * kSubpixels)};
  }
  /// The edge function: twice the signed area of a triangle, which is positive if it appears anticlockwise.
  IMPASTO_PORTABLE static long long area(const FixedPoint& a, const FixedPoint& b, const FixedPoint& c) {
    return (b.y - a.y) * (c.x - a.x) - (b.x - a.x) * (c.y - a.y);
  }
  /// Returns a point's radius in samples. The lower bound keeps it from falling between samples.
  IMPASTO_PORTABLE float radius_of(const Vec4& point) const {
    return glm::max(point.w * projection.scale_at(point.z), 0.71F);
  }

  IMPASTO_PORTABLE SampleRect around(const Vec2& low, const Vec2& high) const {
    const Vec2 size(projection.size);
    constexpr float kSnap = 1.0F / kSubpixels;
    return {glm::clamp(glm::ceil(low - 0.5F - kSnap), Vec2(0), size),
            glm::clamp(glm::floor(high - 0.5F + kSnap), Vec2(-1), size - 1.0F)};
  }

  /// Returns a primitive's bounding rectangle, which is empty if it is culled or back-facing.
  IMPASTO_PORTABLE SampleRect rect_of(int primitive) const {
    if (triangles == nullptr) {
      const Vec4 point = projected[primitive];
      return point.z == 0 ? SampleRect{}
                          : around(Vec2(point) - radius_of(point), Vec2(point) + radius_of(point));
    }
    const Vec4 a = projected[triangles[primitive].x];
    const Vec4 b = projected[triangles[primitive].y];
    const Vec4 c = projected[triangles[primitive].z];
    if (a.z == 0 || b.z == 0 || c.z == 0 || area(snapped(a), snapped(b), snapped(c)) <= 0) return {};
    return around(glm::min(a, glm::min(b, c)), glm::max(a, glm::max(b, c)));
  }

  IMPASTO_PORTABLE void draw(int primitive, const SampleRect& rect) const {
    triangles == nullptr ? draw_sphere(primitive, rect) : draw_triangle(primitive, rect);
  }

  IMPASTO_PORTABLE void draw_sphere(int primitive, const SampleRect& rect) const {
    const Vec4 point = projected[primitive];
    for (int y = rect.first.y; y <= rect.last.y; ++y) {
      for (int x = rect.first.x; x <= rect.last.x; ++x) {
        const float inside = 1 - squared_length((Vec2(x, y) + 0.5F - Vec2(point)) / radius_of(point));
        if (inside >= 0)
          sample(x, y).update(projection.nearness(point.z - point.w * std::sqrt(inside)), primitive);
      }
    }
  }

  IMPASTO_PORTABLE void draw_triangle(int primitive, const SampleRect& rect) const {
    FixedPoint corners[3];
    Vec3 nearness;
    for (int i = 0; i < 3; ++i) {
      const Vec4 corner = projected[triangles[primitive][i]];
      corners[i] = snapped(corner);
      nearness[i] = projection.nearness(corner.z);
    }
    const auto [a, b, c] = corners;
    nearness /= to_float(area(a, b, c));
    for (int y = rect.first.y; y <= rect.last.y; ++y) {
      for (int x = rect.first.x; x <= rect.last.x; ++x) {
        const FixedPoint point(Index{x} * kSubpixels + kSubpixels / 2,
                               Index{y} * kSubpixels + kSubpixels / 2);
        const glm::vec<3, long long> weights(area(point, b, c), area(a, point, c), area(a, b, point));
        if ((weights.x | weights.y | weights.z) >= 0)
          sample(x, y).update(glm::dot(Vec3(weights), nearness), primitive);
      }
    }
  }

  IMPASTO_PORTABLE AtomicArgMax& sample(int x, int y) const {
    return samples[Index{y} * projection.size.x + x];
  }
};

/// Rasterises the primitives that fit one tile, and counts the tiles of the others. Those are left to
/// `RasteriseTiles`, since one GPU thread would take too long over them.
struct RasteriseSmall {
  IMPASTO_PORTABLE void operator()(Index primitive) const {
    const SampleRect rect = visibility.rect_of(static_cast<int>(primitive));
    if (rect.tile_count() == 1) visibility.draw(static_cast<int>(primitive), rect);
    tile_counts[primitive] = rect.tile_count() == 1 ? 0 : rect.tile_count();
  }

  VisibilityBuffer visibility;
  int* tile_counts;
};

/// Rasterises the large primitives tile by tile. Only the device knows the number of tiles, so a fixed number
/// of work items share them.
struct RasteriseTiles {
  static constexpr int kItems = 1 << 16;

  IMPASTO_PORTABLE void operator()(Index item) const {
    const Index all = starts[primitives];
    for (auto tile = static_cast<int>(all * item / kItems); tile < all * (item + 1) / kItems; ++tile) {
      const int primitive = find_segment(starts, primitives, tile);
      visibility.draw(primitive, visibility.rect_of(primitive).tile_at(tile - starts[primitive]));
    }
  }

  VisibilityBuffer visibility;
  const int* starts;
  int primitives;
};

}  // namespace impasto::scenes
