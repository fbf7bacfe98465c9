// A block's share of a float32 matrix product, for operands that are gathered element by element.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// 256 threads compute 64 x 64 sums, 16 terms at a time.
struct Fp32Tile {
  static constexpr int kSide = 64;
  static constexpr int kDepth = 16;
  static constexpr int kQuad = 4;
  static constexpr int kQuads = kSide * kSide / kQuad;
  using Quad = Vector<float, kQuad>;

  /// The thread's sums are those of 4 rows from `first_row()` and 4 columns from `first_column()`.
  __device__ static int first_row() { return threadIdx.x / (kSide / kQuad) * kQuad; }
  __device__ static int first_column() { return threadIdx.x % (kSide / kQuad) * kQuad; }
  /// The row of the left operand that the thread fetches.
  __device__ static int fetched_row() { return threadIdx.x / (kDepth / kQuad); }

  /// `left(k)` gives the terms from `k` on of `fetched_row()`, and `right(k)` the term `k` of the thread's
  /// columns. Both give zeros past `depth`.
  template <class Left, class Right>
  __device__ void multiply(int depth, Left left, Right right) {
    __shared__ __align__(16) float left_terms[kDepth][kSide + kQuad];
    __shared__ __align__(16) float right_terms[kDepth][kSide];
    const int left_term = threadIdx.x % (kDepth / kQuad) * kQuad;
    const int right_term = threadIdx.x / (kSide / kQuad);

    // The next terms are on their way while these are multiplied.
    Quad next_left = left(left_term);
    Quad next_right = right(right_term);
    for (int first = 0; first < depth; first += kDepth) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) left_terms[left_term + i][fetched_row()] = next_left.at[i];
      reinterpret_cast<Quad&>(right_terms[right_term][first_column()]) = next_right;
      __syncthreads();
      next_left = left(first + kDepth + left_term);
      next_right = right(first + kDepth + right_term);
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        add_products(reinterpret_cast<Quad&>(left_terms[k][first_row()]),
                     reinterpret_cast<Quad&>(right_terms[k][first_column()]));
      }
      __syncthreads();
    }
  }

  __device__ void add_products(Quad rows, Quad columns) {
#pragma unroll
    for (int i = 0; i < kQuad * kQuad; ++i) sums[i] += rows.at[i / kQuad] * columns.at[i % kQuad];
  }

  /// The tile takes `kQuads` in memory, as [row of a thread, thread].
  __device__ void save(Quad* saved) const {
#pragma unroll
    for (int row = 0; row < kQuad; ++row) {
      const float* quad = sums + row * kQuad;
      saved[row * kBlockSize + threadIdx.x] = {quad[0], quad[1], quad[2], quad[3]};
    }
  }

  __device__ void add_saved(const Quad* saved) {
#pragma unroll
    for (int row = 0; row < kQuad; ++row) {
      const Quad quad = saved[row * kBlockSize + threadIdx.x];
#pragma unroll
      for (int i = 0; i < kQuad; ++i) sums[row * kQuad + i] += quad.at[i];
    }
  }

  float sums[kQuad * kQuad] = {};  ///< [row, column]
};

}  // namespace impasto::cuda
