// A spatial grid: points sorted by cell, and within a cell by their number, so that every search meets them
// in one order on any device.
#pragma once

#include "scenes/loops/atomics.h"
#include "scenes/loops/space.h"

namespace impasto::scenes {

struct alignas(16) Member {
  Vec3 position;
  int number;
};

/// The outer cells reach to infinity.
struct Cells {
  Lattice lattice;
  Vec3 low;
  float per_length;
  int* starts;  ///< Of each cell's members, and their end.
  Member* members;

  IMPASTO_PORTABLE Int3 cell_of(const Vec3& point) const {
    return lattice.nearest((point - low) * per_length);
  }
  IMPASTO_PORTABLE int index_of(const Vec3& point) const { return lattice.index_of(cell_of(point)); }
  IMPASTO_PORTABLE int population() const { return starts[lattice.count()]; }

  /// Calls `visit(slot, offset, squared_distance)` for the members nearer than `radius`.
  template <class Visit>
  IMPASTO_PORTABLE void visit_near(const Vec3& point, float radius, const Visit& visit) const {
    const Int3 first = cell_of(point - radius);
    const Int3 last = cell_of(point + radius);
    for (int z = first.z; z <= last.z; ++z) {
      for (int y = first.y; y <= last.y; ++y) {
        const int* row = starts + lattice.index_of({0, y, z});
        for (int slot = row[first.x], end = row[last.x + 1]; slot < end; ++slot) {
          const Member member = members[slot];
          const Vec3 offset = member.position - point;
          if (const float square = squared_length(offset); square < radius * radius)
            visit(slot, offset, square);
        }
      }
    }
  }

  /// Of equally near ones, the earliest. Its number is -1 if none is nearer than `radius`.
  IMPASTO_PORTABLE Member nearest(const Vec3& point, float radius) const {
    Member best{nowhere(), -1};
    float least = INFINITY;
    visit_near(point, radius, [&](int slot, const Vec3& /*offset*/, float square) {
      if (square > least || (square == least && members[slot].number > best.number)) return;
      least = square;
      best = members[slot];
    });
    return best;
  }
};

struct CountMembers {
  IMPASTO_PORTABLE void operator()(Index point) const {
    if (is_somewhere(points[point])) tickets[point] = add_to(cells.starts[cells.index_of(points[point])], 1);
  }

  Cells cells;
  const Vec3* points;
  int* tickets;  ///< The order of arrival in the cell, which is chance.
};

struct QueueMembers {
  IMPASTO_PORTABLE void operator()(Index point) const {
    if (is_somewhere(points[point]))
      queued[cells.starts[cells.index_of(points[point])] + tickets[point]] = {points[point],
                                                                              static_cast<int>(point)};
  }

  Cells cells;
  const Vec3* points;
  const int* tickets;
  Member* queued;
};

/// Counting those before it in its cell costs a point less than a search does.
struct RankMembers {
  IMPASTO_PORTABLE void operator()(Index slot) const {
    if (slot >= cells.population()) return;
    const Member member = queued[slot];
    const int* range = cells.starts + cells.index_of(member.position);
    int place = range[0];
    for (int other = range[0]; other < range[1]; ++other)
      place += queued[other].number < member.number ? 1 : 0;
    cells.members[place] = member;
  }

  Cells cells;
  const Member* queued;
};

}  // namespace impasto::scenes
