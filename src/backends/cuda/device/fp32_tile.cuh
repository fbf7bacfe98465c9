// A thread block's tile of a SIMT fp32 GEMM, for operands that are gathered element by element.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// 256 threads compute a 64 x 64 tile of the output, in K tiles of 16.
struct Fp32Tile {
  static constexpr int kSide = 64;
  static constexpr int kTileK = 16;
  static constexpr int kQuad = 4;
  static constexpr int kQuads = kSide * kSide / kQuad;
  using Quad = Vector<float, kQuad>;

  /// A thread accumulates the 4 rows from `first_row()` by the 4 columns from `first_column()`.
  __device__ static int first_row() { return threadIdx.x / (kSide / kQuad) * kQuad; }
  __device__ static int first_column() { return threadIdx.x % (kSide / kQuad) * kQuad; }
  /// Returns the row of the left operand that the thread loads.
  __device__ static int fetched_row() { return threadIdx.x / (kTileK / kQuad); }

  /// Runs the main loop. `left(k)` returns four elements of `fetched_row()` from `k` on, and `right(k)`
  /// returns the thread's four columns in row `k`. Both return zeros past `gemm_k`.
  template <class Left, class Right>
  __device__ void multiply(int gemm_k, Left left, Right right) {
    __shared__ __align__(16) float left_tile[kTileK][kSide + kQuad];
    __shared__ __align__(16) float right_tile[kTileK][kSide];
    const int left_k = threadIdx.x % (kTileK / kQuad) * kQuad;
    const int right_k = threadIdx.x / (kSide / kQuad);

    // The next K tile is prefetched into registers while this one is multiplied.
    Quad next_left = left(left_k);
    Quad next_right = right(right_k);
    for (int first = 0; first < gemm_k; first += kTileK) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) left_tile[left_k + i][fetched_row()] = next_left.at[i];
      reinterpret_cast<Quad&>(right_tile[right_k][first_column()]) = next_right;
      __syncthreads();
      next_left = left(first + kTileK + left_k);
      next_right = right(first + kTileK + right_k);
#pragma unroll
      for (int k = 0; k < kTileK; ++k) {
        add_outer_product(reinterpret_cast<Quad&>(left_tile[k][first_row()]),
                          reinterpret_cast<Quad&>(right_tile[k][first_column()]));
      }
      __syncthreads();
    }
  }

  __device__ void add_outer_product(Quad rows, Quad columns) {
#pragma unroll
    for (int i = 0; i < kQuad * kQuad; ++i) acc[i] += rows.at[i / kQuad] * columns.at[i % kQuad];
  }

  /// Writes the accumulators as `kQuads` quads, in the order [row of a thread, thread].
  __device__ void save(Quad* saved) const {
#pragma unroll
    for (int row = 0; row < kQuad; ++row) {
      const float* quad = acc + row * kQuad;
      saved[row * kBlockSize + threadIdx.x] = {quad[0], quad[1], quad[2], quad[3]};
    }
  }

  __device__ void add_saved(const Quad* saved) {
#pragma unroll
    for (int row = 0; row < kQuad; ++row) {
      const Quad quad = saved[row * kBlockSize + threadIdx.x];
#pragma unroll
      for (int i = 0; i < kQuad; ++i) acc[row * kQuad + i] += quad.at[i];
    }
  }

  float acc[kQuad * kQuad] = {};  ///< The accumulators, as [row, column].
};

}  // namespace impasto::cuda
