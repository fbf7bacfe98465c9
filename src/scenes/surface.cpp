#include "scenes/surface.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/shape.h"
#include "scenes/loops/marching_cubes.h"
#include "scenes/vectors.h"

namespace impasto::scenes {
namespace {

int edge_between(int corner, int other) { return kEdgesOfCorner * (corner & other) + (corner ^ other) / 2; }

/// Maps each crossed edge to the next one along the surface's contour. On each face, the contour cuts off
/// every run of inside corners. That depends on the face alone, so adjacent cubes resolve an ambiguous face
/// alike and leave no hole.
std::map<int, int> outline_of(unsigned inside) {
  std::map<int, int> next;
  for (int face = 0; face < 6; ++face) {
    const int base = face < 3 ? 1 << face : 0;
    const int u = 1 << (face + 1) % 3;
    const int v = 1 << (face + 2) % 3;
    std::array corners{base, base + u, base + u + v, base + v};  // The order is anticlockwise from outside.
    if (face >= 3) std::ranges::reverse(corners);
    const auto is_inside = [&](int k) { return (inside >> corners[k % 4] & 1) != 0; };
    const auto edge_after = [&](int k) { return edge_between(corners[k % 4], corners[(k + 1) % 4]); };
    for (int before = 0; before < 4; ++before) {
      if (is_inside(before) || !is_inside(before + 1)) continue;
      int last = before + 1;
      while (is_inside(last + 1)) ++last;
      next[edge_after(before)] = edge_after(last);
    }
  }
  return next;
}

bool share_a_face(int edge, int other) {
  const int varying =
      1 << edge % kEdgesOfCorner | 1 << other % kEdgesOfCorner | (edge ^ other) / kEdgesOfCorner;
  return varying != 7;
}

/// Triangulates a contour as a fan that has no diagonal in a face of the cube. The neighbouring cube could
/// use the same diagonal, which would make a non-manifold edge of four triangles.
void add_fan(std::vector<int> loop, CubeCase& cube) {
  const auto has_diagonal_in_a_face = [&] {
    return std::any_of(loop.begin() + 2, loop.end() - 1,
                       [&](int edge) { return share_a_face(loop[0], edge); });
  };
  for (std::size_t turns = 0; turns < loop.size() && has_diagonal_in_a_face(); ++turns)
    std::ranges::rotate(loop, loop.begin() + 1);
  for (std::size_t k = 2; k < loop.size(); ++k)
    std::ranges::copy(std::array{loop[0], loop[k - 1], loop[k]},
                      &cube.edges[std::size_t{3} * cube.triangles++]);
}

std::vector<CubeCase> derive_cases() {
  std::vector<CubeCase> cases(256);
  for (unsigned inside = 0; inside < cases.size(); ++inside) {
    for (std::map<int, int> next = outline_of(inside); !next.empty();) {
      std::vector<int> loop;
      for (int edge = next.begin()->first; next.contains(edge); edge = next.extract(edge).mapped())
        loop.push_back(edge);
      add_fan(std::move(loop), cases[inside]);
    }
  }
  return cases;
}

void check_volume(const Shape& shape, float threshold) {
  constexpr Index kMaxSamples = Index{1} << 28;  // This keeps the triangle count within 32 bits.
  if (element_count(shape) > kMaxSamples) fail("a volume has at most 2^28 samples, not {}", to_string(shape));
  if (!std::isfinite(threshold)) fail("a threshold cannot be {}", threshold);
}

}  // namespace

Isosurface extract_surface(DeviceContext& context, const DeviceTensor& volume, float threshold) {
  static const std::vector<CubeCase> kCases = derive_cases();
  const Shape& shape = volume.shape();
  const ScalarField field{
      static_cast<const float*>(volume.data()), {{shape[2], shape[1], shape[0]}}, threshold};
  const Lattice lattice{{divide_up(shape[2] + 1, kStrip), shape[1] + 1, shape[0] + 1}};
  const auto inside = context.make<unsigned>(Strips::padded_count(lattice));
  context.clear(inside);
  const auto cases = context.upload(kCases);
  PrefixSum vertices(context, lattice.count());
  PrefixSum triangles(context, lattice.count());
  const Strips strips{lattice, inside, vertices.values(), triangles.values(), cases};

  context.run(lattice.count(), MarkInside{field, strips}, {volume}, {}).wait();
  context.run(lattice.count(), CountSurface{strips});
  vertices.scan();
  triangles.scan();
  const int count = vertices.total();
  Isosurface surface{context.make<Vec3>(count), context.make<Vec3>(count),
                     context.make<Triangle>(triangles.total())};
  context.run(lattice.count(), MakeVertices{field, strips, surface.positions, surface.normals}, {volume}, {});
  context.run(lattice.count(), MakeTriangles{strips, reinterpret_cast<int*>(surface.triangles.data())});
  return surface;
}

}  // namespace impasto::scenes

namespace impasto {

Mesh marching_cubes(const Queue& queue, const AnyTensor& volume, float threshold) {
  scenes::check_volume(shape_of(volume), threshold);
  const DeviceTensor samples = scenes::floats_on_device(queue, volume, 3, "a volume");
  if (element_count(samples.shape()) == 0) return {};
  scenes::DeviceContext context(queue);
  const scenes::Isosurface surface = extract_surface(context, samples, threshold);
  Mesh mesh;
  context.read_into(mesh.positions, surface.positions);
  context.read_into(mesh.normals, surface.normals);
  context.read_into(mesh.triangles, surface.triangles);
  return mesh;
}

}  // namespace impasto
