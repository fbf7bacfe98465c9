// Which thread holds which sum.
#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

__device__ inline int lane() { return threadIdx.x % kWarpSize; }
__device__ inline int team_thread() { return threadIdx.x % kTeamThreads; }
__device__ inline int team_warp() { return threadIdx.x % kTeamThreads / kWarpSize; }
__device__ inline int image() { return blockIdx.z; }
__device__ inline int split(const TileArguments& conv) { return blockIdx.x % conv.partial.splits; }

/// Tells the compiler that all lanes agree on the value, so that it may keep it in a uniform register.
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

/// A thread's share of a tile: `kRows` pixels, one below the other, by `kValues` columns of the slab.
/// Its values are runs of `Run` neighbours, by `ColumnOrder`.
template <int Fragments, int Columns, int Run>
struct Sums {
  static constexpr int kFragments = Fragments;
  static constexpr int kColumns = Columns;
  static constexpr int kRun = Run;
  static constexpr int kRows = 2 * Fragments;
  static constexpr int kValues = Columns / kQuadLanes;

  /// The column of the slab that a thread's value belongs to.
  __device__ static int column_of(unsigned value) {
    return (value / Run * kQuadLanes + threadIdx.x % kQuadLanes) * Run + value % Run;
  }

  __device__ static Position first_pixel(Position tile) {
    return {tile.row + team_warp() * kRows, tile.column + quad()};
  }

  /// Fragment `f` is the rows `f` and `f + Fragments`, so that the next tap down needs fragment `f + 1`.
  __device__ float at(int row, int value) const {
    return fragments[row % Fragments][value / 2][row / Fragments * 2 + value % 2];
  }

  float fragments[Fragments][Columns / 8][4] = {};
};

}  // namespace impasto::cuda
