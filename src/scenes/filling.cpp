// A point is inside a mesh if the surface winds round it, as seen along a line from both ends. Lines along
// the three axes vote, since one of them may leave through a hole.
#include <algorithm>

#include "scenes/habitat.h"

namespace impasto::scenes {
namespace {

class Sieve {
 public:
  Sieve(const Mesh& mesh, const Box& bounds, float spacing)
      : spacing_(spacing),
        // Off the middle of a cell, so that no line runs along the edges of a regular mesh.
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
  /// Calls `visit(cell, sign)` for each line along `axis` that crosses the triangle, with the first cell
  /// after.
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
        return glm::dvec3((own(mesh.positions[triangle[i]]) - first_) / spacing_);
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

Filling fill_mesh(const Mesh& mesh, Index count) {
  constexpr float kTrialCells = 96;  // Along the longest side.
  constexpr float kMaxCells = 512;
  check_mesh(mesh);
  if (mesh.triangles.empty()) fail("the mesh has no triangles, and so no inside");
  if (!std::ranges::all_of(mesh.positions, is_finite, own))
    fail("the mesh has a position that is not finite");
  const Box bounds = bounds_of(mesh.positions);
  const float trial = bounds.longest() / kTrialCells;
  Filling filling{Sieve(mesh, bounds, trial).inner_points(), trial};
  if (filling.points.empty()) fail("the mesh encloses no volume; it must be closed, and not flat");
  const float spacing =
      std::max(trial * std::cbrt(real(filling.points.size()) / real(count)), bounds.longest() / kMaxCells);
  std::vector<Vec3> points = Sieve(mesh, bounds, spacing).inner_points();
  if (points.empty()) fail("{} attractors are too few for this mesh", count);
  return {std::move(points), spacing};
}

}  // namespace impasto::scenes
