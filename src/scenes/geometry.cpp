#include "scenes/geometry.h"

#include "scenes/vectors.h"

namespace impasto::scenes {
namespace {

/// The corners are anticlockwise. Where two are one, so are the triangles.
void add_quad(Pattern& pattern, int a, int b, int c, int d) {
  if (a != b && b != c) pattern.triangles.emplace_back(a, b, c);
  if (c != d && d != a) pattern.triangles.emplace_back(a, c, d);
}

}  // namespace

Mesh read_geometry(Worker& worker, const Geometry& geometry) {
  constexpr std::uint32_t kGone = ~0U;
  Mesh mesh;
  const std::vector<Vertex> vertices = worker.read(geometry.vertices);
  for (std::vector<Vector3>* array : {&mesh.positions, &mesh.normals, &mesh.colours})
    array->reserve(vertices.size());
  std::vector<std::uint32_t> numbers(vertices.size(), kGone);
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    if (!is_somewhere(vertices[i].position)) continue;
    numbers[i] = static_cast<std::uint32_t>(mesh.positions.size());
    mesh.positions.push_back(given(vertices[i].position));
    if (!geometry.is_cloud) mesh.normals.push_back(given(vertices[i].normal));
    mesh.colours.push_back(given(glm::min(vertices[i].colour, 1.0F)));
  }
  mesh.triangles.reserve(geometry.triangles.count);
  for (const Triangle& corners : worker.read(geometry.triangles)) {
    if (numbers[corners.x] != kGone)
      mesh.triangles.push_back({numbers[corners.x], numbers[corners.y], numbers[corners.z]});
  }
  return mesh;
}

Pattern lathe_pattern(std::span<const Vec2> profile, int sides) {
  Pattern pattern;
  const int last = static_cast<int>(profile.size()) - 1;
  pattern.vertices.push_back({{0, profile[0].y, 0}, {0, -1, 0}});
  for (int ring = 1; ring < last; ++ring) {
    const Vec2 tangent =
        unit(unit(profile[ring + 1] - profile[ring]) + unit(profile[ring] - profile[ring - 1]));
    for (int side = 0; side < sides; ++side) {
      const Vec2 outward = along(-kTurn * real(side) / real(sides));
      pattern.vertices.push_back(
          {lifted(outward * profile[ring].x, profile[ring].y), lifted(outward * tangent.y, -tangent.x)});
    }
  }
  pattern.vertices.push_back({{0, profile[last].y, 0}, {0, 1, 0}});
  const auto vertex = [&](int ring, int side) {
    return ring == 0 ? 0 : 1 + (ring - 1) * sides + (ring == last ? 0 : side % sides);
  };
  for (int ring = 0; ring < last; ++ring) {
    for (int side = 0; side < sides; ++side)
      add_quad(pattern, vertex(ring, side), vertex(ring, side + 1), vertex(ring + 1, side + 1),
               vertex(ring + 1, side));
  }
  return pattern;
}

Pattern cube_pattern() {
  Pattern pattern;
  const Mat3 axes(1);
  for (int face = 0; face < 6; ++face) {
    const float sign = face < 3 ? 1 : -1;
    const Vec3 normal = sign * axes[face % 3];
    for (const Vec2 corner : {Vec2(-1, -1), Vec2(1, -1), Vec2(1, 1), Vec2(-1, 1)}) {
      const Vec3 position = normal + sign * corner.x * axes[(face + 1) % 3] + corner.y * axes[(face + 2) % 3];
      pattern.vertices.push_back({(position + 1.0F) / 2.0F, normal});
    }
    add_quad(pattern, 4 * face, 4 * face + 1, 4 * face + 2, 4 * face + 3);
  }
  return pattern;
}

Pattern sheet_pattern(int cells) {
  Pattern pattern;
  for (int z = 0; z <= cells; ++z) {
    for (int x = 0; x <= cells; ++x) {
      const int own = z * (cells + 1) + x;
      pattern.vertices.push_back({lifted(Vec2(x, z) / real(cells) - 0.5F, 0)});
      if (x < cells && z < cells) add_quad(pattern, own, own + cells + 1, own + cells + 2, own + 1);
    }
  }
  return pattern;
}

Copies::Copies(Worker& worker, std::initializer_list<Order> orders) : worker_(&worker) {
  Index vertices = 0;
  Index triangles = 0;
  for (const auto& [pattern, count] : orders) {
    runs_.push_back({worker.upload(pattern.vertices), vertices, count * std::ssize(pattern.vertices)});
    vertices += runs_.back().vertices;
    triangles += count * std::ssize(pattern.triangles);
  }
  geometry = {worker.make<Vertex>(vertices), worker.make<Triangle>(triangles)};
  Triangle* next = geometry.triangles;
  for (const Run* run = runs_.data(); const auto& [pattern, count] : orders) {
    const auto size = static_cast<int>(pattern.triangles.size());
    worker.run(count * size,
               RepeatTriangles{worker.upload(pattern.triangles), size, static_cast<int>(run->first_vertex),
                               static_cast<int>(run->pattern.count), next});
    next += count * size;
    ++run;
  }
}

}  // namespace impasto::scenes
