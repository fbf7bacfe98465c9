// Solid voxelisation by winding numbers. A point is inside a mesh if its winding number is nonzero from both
// ends of a ray through it. Rays along the three axes take a majority vote, since one may leave through a
// hole.
#include <algorithm>

#include "scenes/growth_domain.h"

namespace impasto::scenes {
namespace {

class SolidVoxelizer {
 public:
  SolidVoxelizer(const Mesh& mesh, const Box& bounds, float spacing)
      : spacing_(spacing),
        // The points are off the cells' centres, so that no ray runs along the edges of a regular mesh.
        first_(bounds.low + spacing * Vec3(0.4871F, 0.5093F, 0.5237F)),
        lattice_{Int3(bounds.size() / spacing) + 1},
        votes_(lattice_.count()) {
    for (int axis = 0; axis < 3; ++axis) vote(mesh, axis);
  }

  std::vector<Vec3> inner_points() const {
    std::vector<Vec3> points;
    for (Index i = 0; i < lattice_.count(); ++i) {
      if (votes_[i] >= 2) points.push_back(first_ + spacing_ * Vec3(lattice_.cell_at(i)));
    }
    return points;
  }

 private:
  /// Calls `visit(cell, sign)` for each ray along `axis` that hits the triangle. `cell` is the first one past
  /// the hit.
  template <class Visit>
  void cross(const std::array<glm::dvec3, 3>& corners, int axis, const Visit& visit) const {
    const int u = (axis + 1) % 3;
    const int v = (axis + 2) % 3;
    const auto& [a, b, c] = corners;
    const Int3 first = lattice_.nearest(glm::ceil(glm::min(a, glm::min(b, c))));
    const Int3 last = lattice_.nearest(glm::max(a, glm::max(b, c)));
    for (Int3 cell = first; cell[v] <= last[v]; ++cell[v]) {
      for (cell[u] = first[u]; cell[u] <= last[u]; ++cell[u]) {
        const auto area = [&](const glm::dvec3& p, const glm::dvec3& q) {
          return (p[u] - cell[u]) * (q[v] - cell[v]) - (p[v] - cell[v]) * (q[u] - cell[u]);
        };
        const glm::dvec3 weights(area(b, c), area(c, a), area(a, b));
        if (!(weights.x * weights.y > 0 && weights.x * weights.z > 0)) continue;
        const double place =
            glm::dot(weights, {a[axis], b[axis], c[axis]}) / (weights.x + weights.y + weights.z);
        cell[axis] = std::clamp(static_cast<int>(std::ceil(place)), 0, lattice_.cells[axis]);
        visit(cell, weights.x > 0 ? 1 : -1);
      }
    }
  }

  void vote(const Mesh& mesh, int axis) {
    const Lattice padded{lattice_.cells + 1};
    std::vector<std::int16_t> windings(padded.count());
    for (const auto& triangle : mesh.triangles) {
      const auto corner = [&](int i) {
        return glm::dvec3((to_glm(mesh.positions[triangle[i]]) - first_) / spacing_);
      };
      cross({corner(0), corner(1), corner(2)}, axis, [&](const Int3& cell, int sign) {
        std::int16_t& winding = windings[padded.index_of(cell)];
        winding = static_cast<std::int16_t>(winding + sign);
      });
    }
    const int stride = padded.index_of(Int3(Mat3(1)[axis]));
    for (Index i = 0; i < padded.count(); ++i) {
      if (padded.cell_at(i)[axis] > 0)
        windings[i] = static_cast<std::int16_t>(windings[i] + windings[i - stride]);
    }
    for (Index i = 0; i < lattice_.count(); ++i) {
      Int3 cell = lattice_.cell_at(i);
      const int before = windings[padded.index_of(cell)];
      cell[axis] = lattice_.cells[axis];
      if (before != 0 && before != windings[padded.index_of(cell)]) ++votes_[i];
    }
  }

  float spacing_;
  Vec3 first_;
  Lattice lattice_;
  std::vector<std::uint8_t> votes_;
};

}  // namespace

MeshInterior sample_interior(const Mesh& mesh, Index count) {
  constexpr float kTrialCells = 96;  // The trial's resolution along the longest side.
  constexpr float kMaxCells = 512;
  check_mesh(mesh);
  if (mesh.triangles.empty()) fail("the mesh has no triangles, and so no inside");
  if (!std::ranges::all_of(mesh.positions, is_finite, to_glm))
    fail("the mesh has a position that is not finite");
  const Box bounds = bounds_of(mesh.positions);
  const float trial = bounds.longest() / kTrialCells;
  MeshInterior interior{SolidVoxelizer(mesh, bounds, trial).inner_points(), trial};
  if (interior.points.empty()) fail("the mesh encloses no volume; it must be closed, and not flat");
  const float spacing = std::max(trial * std::cbrt(to_float(interior.points.size()) / to_float(count)),
                                 bounds.longest() / kMaxCells);
  std::vector<Vec3> points = SolidVoxelizer(mesh, bounds, spacing).inner_points();
  if (points.empty()) fail("{} attractors are too few for this mesh", count);
  return {std::move(points), spacing};
}

}  // namespace impasto::scenes
