// The layout of the accumulators over a warpgroup's threads, and the indices of a thread.
#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

__device__ inline int warpgroup_thread() { return threadIdx.x % kWarpgroupThreads; }
__device__ inline int warpgroup_warp() { return threadIdx.x % kWarpgroupThreads / kWarpSize; }
__device__ inline int image() { return blockIdx.z; }
__device__ inline int split_index(const TileArguments& conv) { return blockIdx.x % conv.partial.splits; }

/// Tells the compiler that the value is warp-uniform, so that it may keep it in a uniform register.
template <class T>
__device__ inline T uniform(T value) {
  return __shfl_sync(kAllLanes, value, 0);
}

/// The four lanes of a quad share a column of pixels.
constexpr int kQuadLanes = 4;
__device__ inline int quad() { return threadIdx.x % kWarpSize / kQuadLanes; }

/// A position within one phase of the result.
struct Position {
  int row;
  int column;
};

/// A thread's accumulators: `kRows` vertically adjacent pixels by `kValues` columns of the N tile. The
/// columns are runs of `Run` consecutive channels, as `ColumnOrder` arranges.
template <int Fragments, int Columns, int Run>
struct Accumulators {
  static constexpr int kFragments = Fragments;
  static constexpr int kColumns = Columns;
  static constexpr int kRun = Run;
  static constexpr int kRows = 2 * Fragments;
  static constexpr int kValues = Columns / kQuadLanes;

  /// Returns the column of the N tile that one of the thread's values belongs to.
  __device__ static int column_of(unsigned value) {
    return (value / Run * kQuadLanes + threadIdx.x % kQuadLanes) * Run + value % Run;
  }

  __device__ static Position first_pixel(Position tile) {
    return {tile.row + warpgroup_warp() * kRows, tile.column + quad()};
  }

  /// Fragment `f` is the rows `f` and `f + Fragments`, so that the next tap down reuses fragment `f + 1`.
  __device__ float at(int row, int value) const {
    return fragments[row % Fragments][value / 2][row / Fragments * 2 + value % 2];
  }

  float fragments[Fragments][Columns / 8][4] = {};
};

}  // namespace impasto::cuda
