#pragma once

#include "scenes/loops/cells.h"
#include "scenes/worker.h"

namespace impasto::scenes {

/// Finds neighbours among a fixed number of points, which may also lie outside its bounds, or nowhere.
class Grid {
 public:
  /// Cells are larger than `side` if there would be many more of them than points.
  Grid(Worker& worker, const Box& bounds, float side, Index points);

  void sort(const Vec3* points);
  const Cells& cells() const { return cells_; }

 private:
  Worker* worker_;
  Cells cells_;
  Tally starts_;
  Array<Member> members_;
  Array<int> tickets_;
  Array<Member> queued_;
};

}  // namespace impasto::scenes
