#include "scenes/grid.h"

namespace impasto::scenes {
namespace {

Cells lay_out_cells(const Box& bounds, float side, Index points) {
  const auto most = static_cast<double>(2 * points + 4096);
  for (;; side *= 1.1F) {
    const glm::dvec3 cells = glm::floor(glm::dvec3(bounds.size()) / double{side}) + 1.0;
    if (cells.x * cells.y * cells.z <= most) return {{Int3(cells)}, bounds.low, 1 / side};
  }
}

}  // namespace

Grid::Grid(Worker& worker, const Box& bounds, float side, Index points)
    : worker_(&worker),
      cells_(lay_out_cells(bounds, side, points)),
      starts_(worker, cells_.lattice.count()),
      members_(worker.make<Member>(points)),
      tickets_(worker.make<int>(points)),
      queued_(worker.make<Member>(points)) {
  cells_.starts = starts_.numbers();
  cells_.members = members_;
}

void Grid::sort(const Vec3* points) {
  starts_.clear();
  worker_->run(members_.count, CountMembers{cells_, points, tickets_});
  starts_.sum();
  worker_->run(members_.count, QueueMembers{cells_, points, tickets_, queued_});
  worker_->run(members_.count, RankMembers{cells_, queued_});
}

}  // namespace impasto::scenes
