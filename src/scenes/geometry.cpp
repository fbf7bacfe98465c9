#include "scenes/geometry.h"

#include "scenes/vectors.h"

namespace impasto::scenes {
namespace {

/// Adds a quad with anticlockwise corners as two triangles, and drops one that is degenerate.
void add_quad(Prototype& prototype, int a, int b, int c, int d) {
  if (a != b && b != c) prototype.triangles.emplace_back(a, b, c);
  if (c != d && d != a) prototype.triangles.emplace_back(a, c, d);
}

}  // namespace

Mesh read_geometry(DeviceContext& context, const Geometry& geometry) {
  constexpr std::uint32_t kDropped = ~0U;
  Mesh mesh;
  const std::vector<Vertex> vertices = context.read(geometry.vertices);
  for (std::vector<Vector3>* array : {&mesh.positions, &mesh.normals, &mesh.colours})
    array->reserve(vertices.size());
  std::vector<std::uint32_t> new_indices(vertices.size(), kDropped);
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    if (!is_valid(vertices[i].position)) continue;
    new_indices[i] = static_cast<std::uint32_t>(mesh.positions.size());
    mesh.positions.push_back(from_glm(vertices[i].position));
    if (!geometry.is_cloud) mesh.normals.push_back(from_glm(vertices[i].normal));
    mesh.colours.push_back(from_glm(glm::min(vertices[i].colour, 1.0F)));
  }
  mesh.triangles.reserve(geometry.triangles.count);
  for (const Triangle& corners : context.read(geometry.triangles)) {
    if (new_indices[corners.x] != kDropped)
      mesh.triangles.push_back({new_indices[corners.x], new_indices[corners.y], new_indices[corners.z]});
  }
  return mesh;
}

Prototype lathe_prototype(std::span<const Vec2> profile, int sides) {
  Prototype prototype;
  const int last = static_cast<int>(profile.size()) - 1;
  prototype.vertices.push_back({{0, profile[0].y, 0}, {0, -1, 0}});
  for (int ring = 1; ring < last; ++ring) {
    const Vec2 tangent = safe_normalize(safe_normalize(profile[ring + 1] - profile[ring]) +
                                        safe_normalize(profile[ring] - profile[ring - 1]));
    for (int side = 0; side < sides; ++side) {
      const Vec2 outward = direction_at(-kTwoPi * to_float(side) / to_float(sides));
      prototype.vertices.push_back({with_height(outward * profile[ring].x, profile[ring].y),
                                    with_height(outward * tangent.y, -tangent.x)});
    }
  }
  prototype.vertices.push_back({{0, profile[last].y, 0}, {0, 1, 0}});
  const auto vertex = [&](int ring, int side) {
    return ring == 0 ? 0 : 1 + (ring - 1) * sides + (ring == last ? 0 : side % sides);
  };
  for (int ring = 0; ring < last; ++ring) {
    for (int side = 0; side < sides; ++side)
      add_quad(prototype, vertex(ring, side), vertex(ring, side + 1), vertex(ring + 1, side + 1),
               vertex(ring + 1, side));
  }
  return prototype;
}

Prototype cube_prototype() {
  Prototype prototype;
  const Mat3 axes(1);
  for (int face = 0; face < 6; ++face) {
    const float sign = face < 3 ? 1 : -1;
    const Vec3 normal = sign * axes[face % 3];
    for (const Vec2 corner : {Vec2(-1, -1), Vec2(1, -1), Vec2(1, 1), Vec2(-1, 1)}) {
      const Vec3 position = normal + sign * corner.x * axes[(face + 1) % 3] + corner.y * axes[(face + 2) % 3];
      prototype.vertices.push_back({(position + 1.0F) / 2.0F, normal});
    }
    add_quad(prototype, 4 * face, 4 * face + 1, 4 * face + 2, 4 * face + 3);
  }
  return prototype;
}

Prototype plane_prototype(int cells) {
  Prototype prototype;
  for (int z = 0; z <= cells; ++z) {
    for (int x = 0; x <= cells; ++x) {
      const int first = z * (cells + 1) + x;
      prototype.vertices.push_back({with_height(Vec2(x, z) / to_float(cells) - 0.5F, 0)});
      if (x < cells && z < cells) add_quad(prototype, first, first + cells + 1, first + cells + 2, first + 1);
    }
  }
  return prototype;
}

InstancedMesh::InstancedMesh(DeviceContext& context, std::initializer_list<Group> groups)
    : context_(&context) {
  Index vertices = 0;
  Index triangles = 0;
  for (const auto& [prototype, count] : groups) {
    ranges_.push_back({context.upload(prototype.vertices), vertices, count * std::ssize(prototype.vertices)});
    vertices += ranges_.back().vertices;
    triangles += count * std::ssize(prototype.triangles);
  }
  geometry = {context.make<Vertex>(vertices), context.make<Triangle>(triangles)};
  Triangle* next = geometry.triangles;
  for (const GroupRange* range = ranges_.data(); const auto& [prototype, count] : groups) {
    const auto size = static_cast<int>(prototype.triangles.size());
    context.run(count * size, InstanceTriangles{context.upload(prototype.triangles), size,
                                                static_cast<int>(range->first_vertex),
                                                static_cast<int>(range->prototype.count), next});
    next += count * size;
    ++range;
  }
}

}  // namespace impasto::scenes
