// The kernels of a uniform grid, which is built by counting sort. Points are sorted by cell and then by
// index, so that a search visits them in the same order on every device.
#pragma once

#include "scenes/loops/atomics.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

struct alignas(16) GridEntry {
  Vec3 position;
  int id;  ///< The point's index before sorting.
};

/// A kernel's view of a `UniformGrid`. The outermost cells extend to infinity.
struct GridView {
  Lattice lattice;
  Vec3 low;
  float inv_cell_size;
  int* starts;  ///< The offset of each cell's entries, followed by the total.
  GridEntry* entries;

  IMPASTO_PORTABLE Int3 cell_of(const Vec3& point) const {
    return lattice.nearest((point - low) * inv_cell_size);
  }
  IMPASTO_PORTABLE int index_of(const Vec3& point) const { return lattice.index_of(cell_of(point)); }
  IMPASTO_PORTABLE int point_count() const { return starts[lattice.count()]; }

  /// Calls `visit(slot, offset, squared_distance)` for each entry that is nearer than `radius`.
  template <class Visit>
  IMPASTO_PORTABLE void visit_near(const Vec3& point, float radius, const Visit& visit) const {
    const Int3 first = cell_of(point - radius);
    const Int3 last = cell_of(point + radius);
    for (int z = first.z; z <= last.z; ++z) {
      for (int y = first.y; y <= last.y; ++y) {
        const int* row = starts + lattice.index_of({0, y, z});
        for (int slot = row[first.x], end = row[last.x + 1]; slot < end; ++slot) {
          const GridEntry entry = entries[slot];
          const Vec3 offset = entry.position - point;
          if (const float square = squared_length(offset); square < radius * radius)
            visit(slot, offset, square);
        }
      }
    }
  }

  /// Returns the nearest entry, with ties going to the lowest `id`. The `id` is -1 if no entry is nearer than
  /// `radius`.
  IMPASTO_PORTABLE GridEntry nearest(const Vec3& point, float radius) const {
    GridEntry best{invalid_position(), -1};
    float min_square = INFINITY;
    visit_near(point, radius, [&](int slot, const Vec3& /*offset*/, float square) {
      if (square > min_square || (square == min_square && entries[slot].id > best.id)) return;
      min_square = square;
      best = entries[slot];
    });
    return best;
  }
};

struct CountPerCell {
  IMPASTO_PORTABLE void operator()(Index point) const {
    if (is_valid(points[point]))
      arrival_ranks[point] = atomic_add(cells.starts[cells.index_of(points[point])], 1);
  }

  GridView cells;
  const Vec3* points;
  int* arrival_ranks;  ///< Each point's order of arrival in its cell, which is not deterministic.
};

struct ScatterToCells {
  IMPASTO_PORTABLE void operator()(Index point) const {
    if (is_valid(points[point]))
      unsorted[cells.starts[cells.index_of(points[point])] + arrival_ranks[point]] = {
          points[point], static_cast<int>(point)};
  }

  GridView cells;
  const Vec3* points;
  const int* arrival_ranks;
  GridEntry* unsorted;
};

/// Sorts each cell by `id` with a rank sort, which costs a point less than one neighbour search does.
struct SortWithinCells {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot >= cells.point_count()) return;
    const GridEntry entry = unsorted[slot];
    const int* range = cells.starts + cells.index_of(entry.position);
    int target = range[0];
    for (int other = range[0]; other < range[1]; ++other) target += unsorted[other].id < entry.id ? 1 : 0;
    cells.entries[target] = entry;
  }

  GridView cells;
  const GridEntry* unsorted;
};

}  // namespace impasto::scenes
