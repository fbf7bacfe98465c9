#include "scenes/uniform_grid.h"

namespace impasto::scenes {
namespace {

GridView lay_out_cells(const Box& bounds, float side, Index points) {
  const auto max_cells = static_cast<double>(2 * points + 4096);
  for (;; side *= 1.1F) {
    const glm::dvec3 cells = glm::floor(glm::dvec3(bounds.size()) / double{side}) + 1.0;
    if (cells.x * cells.y * cells.z <= max_cells) return {{Int3(cells)}, bounds.low, 1 / side};
  }
}

}  // namespace

UniformGrid::UniformGrid(DeviceContext& context, const Box& bounds, float side, Index points)
    : context_(&context),
      cells_(lay_out_cells(bounds, side, points)),
      starts_(context, cells_.lattice.count()),
      entries_(context.make<GridEntry>(points)),
      arrival_ranks_(context.make<int>(points)),
      unsorted_(context.make<GridEntry>(points)) {
  cells_.starts = starts_.values();
  cells_.entries = entries_;
}

void UniformGrid::sort(const Vec3* points) {
  starts_.clear();
  context_->run(entries_.count, CountPerCell{cells_, points, arrival_ranks_});
  starts_.scan();
  context_->run(entries_.count, ScatterToCells{cells_, points, arrival_ranks_, unsorted_});
  context_->run(entries_.count, SortWithinCells{cells_, unsorted_});
}

}  // namespace impasto::scenes
