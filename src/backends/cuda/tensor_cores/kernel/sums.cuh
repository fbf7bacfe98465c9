// Which thread holds which sum.
#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

__device__ inline int lane() { return threadIdx.x % kWarpSize; }
__device__ inline int team_thread() { return threadIdx.x % kTeamThreads; }
__device__ inline int team_warp() { return team_thread() / kWarpSize; }
__device__ inline int image() { return blockIdx.z; }

/// The four lanes of a quad share a column of pixels.
constexpr int kQuadLanes = 4;
__device__ inline int quad() { return lane() / kQuadLanes; }

/// A position within one phase of the result.
struct Position {
  int row;
  int column;
};

/// A thread's share of a tile: `kRows` pixels, one below the other, by `kValues` columns of the slab.
template <int Fragments, int Columns>
struct Sums {
  static constexpr int kFragments = Fragments;
  static constexpr int kColumns = Columns;
  static constexpr int kRows = 2 * Fragments;
  static constexpr int kValues = Columns / kQuadLanes;
  /// The weights' columns are so ordered that a thread's values are runs of this many neighbours.
  static constexpr int kRun = Columns % 32 == 0 ? 8 : 4;

  /// The column of the slab that a thread's value belongs to.
  __device__ static int column_of(int value, int quad_lane = lane() % kQuadLanes) {
    return (value / kRun * kQuadLanes + quad_lane) * kRun + value % kRun;
  }
  /// The column of the slab that stands at `position` in the products.
  __device__ static int column_at(int position) {
    return column_of(position / 8 * 2 + position % 2, position % 8 / 2);
  }

  __device__ static Position first_pixel(Position tile) {
    return {tile.row + team_warp() * kRows, tile.column + quad()};
  }

  /// Fragment `f` is the rows `f` and `f + Fragments`, so that the next tap down needs fragment `f + 1`.
  __device__ float& at(int row, int value) {
    return fragments[row % Fragments][value / 2][row / Fragments * 2 + value % 2];
  }

  __device__ void start(const Slab& slab) {
#pragma unroll
    for (int value = 0; value < kValues; ++value) {
      const float bias = slab.bias[column_of(value)];
#pragma unroll
      for (int row = 0; row < kRows; ++row) at(row, value) = bias;
    }
  }

  float fragments[Fragments][Columns / 8][4];
};

}  // namespace impasto::cuda
