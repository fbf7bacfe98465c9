#pragma once

#include "scenes/device_context.h"
#include "scenes/loops/grid.h"

namespace impasto::scenes {

/// A uniform grid for neighbour search among a fixed number of points. Points may lie outside its bounds, and
/// invalid ones are skipped.
class UniformGrid {
 public:
  /// `side` is the cell size. It is increased if there would be many more cells than points.
  UniformGrid(DeviceContext& context, const Box& bounds, float side, Index points);

  void sort(const Vec3* points);
  const GridView& cells() const { return cells_; }

 private:
  DeviceContext* context_;
  GridView cells_;
  PrefixSum starts_;
  DeviceArray<GridEntry> entries_;
  DeviceArray<int> arrival_ranks_;
  DeviceArray<GridEntry> unsorted_;
};

}  // namespace impasto::scenes
