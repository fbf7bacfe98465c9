// The weights' way into shared memory, and the products of a chunk.
#pragma once

#include "backends/cuda/tensor_cores/kernel/halo.cuh"
#include "backends/cuda/tensor_cores/kernel/taps.cuh"
#include "backends/cuda/tensor_cores/kernel/warp_group.cuh"

namespace impasto::cuda {

/// One `load_matrices` of weights: [8 columns, half of the depth, column] for 16 columns.
constexpr int kWeightFragmentBytes = step_bytes(16);

/// Starts to copy a chunk's weights, in the order in which the products read them. `warps` share the work.
template <class Sums, Reads HowOften>
__device__ inline void copy_weights(const TileArguments& conv, const Slab& slab, const Chunk& chunk,
                                    SharedAddress to, int warp, int warps) {
  const Steps steps = chunk.steps;
  const Octets octets = chunk.octets;
  const int half = lane() / 8 % 2;
  unsigned stored_columns[Sums::kColumns / 16];
#pragma unroll
  for (int fragment = 0; fragment < Sums::kColumns / 16; ++fragment) {
    const unsigned column = ColumnOrder{Sums::kRun}.column_at(fragment * 16 + lane() / 16 * 8 + lane() % 8);
    stored_columns[fragment] = conv.weight_order.position_of(slab.first_column + column);
  }
  int depth = 0;
  int column = 0;
  int row = warp;
#pragma unroll 1
  for (int step = warp; step < steps.count(); step += warps, row += warps) {
    for (; row >= steps.rows; row -= steps.rows) ++column;
    for (; column >= steps.columns; column -= steps.columns) ++depth;
    const bool exists = half == 0 || column < octets.whole_columns;
    const int octet = octets.first + depth * octets.per_depth + column * octets.per_column +
                      row * octets.per_row + (exists ? half * octets.per_half : 0);
    const std::byte* from = advanced(conv.weights, octet, conv.weight_columns * kOctetBytes);
#pragma unroll
    for (int fragment = 0; fragment < Sums::kColumns / 16; ++fragment) {
      copy_octet<HowOften>(
          to + step * step_bytes(Sums::kColumns) + fragment * kWeightFragmentBytes + lane() * kOctetBytes,
          advanced(from, stored_columns[fragment], kOctetBytes), exists);
    }
  }
}

/// A lane's way through the steps of a band of taps, which are ordered [depth, column].
template <int Taps, class Sums>
class BandWalk {
 public:
  /// Taps that lie one below the other share their pixels: tap `t` of fragment `f` reads `at[f + t]`.
  struct Rows {
    uint4 at[Sums::kFragments + Taps - 1];
    SharedAddress weights;
  };

  __device__ BandWalk(const Steps& steps, int plane_shift, SharedAddress top_row, SharedAddress weights)
      : steps_(steps),
        plane_shift_(plane_shift),
        top_row_(top_row),
        weights_(weights),
        offset_((lane() % 8 << plane_shift) * kOctetBytes + lane() / 16 * steps.half_bytes),
        left_(steps.depths * steps.columns) {}

  __device__ int left() const { return left_; }

  __device__ Rows next() {
    Rows rows{{}, weights_};
    const SharedAddress pixels = top_row_ + swizzled(offset_, plane_shift_);
#pragma unroll
    for (int row = 0; row < Sums::kFragments + Taps - 1; ++row)
      rows.at[row] = load_matrices(pixels + row * steps_.row_bytes);
    weights_ += steps_.rows * step_bytes(Sums::kColumns);
    offset_ += steps_.column_bytes;
    if (++column_ == steps_.columns) {
      column_ = 0;
      offset_ += 2 * kOctetBytes - steps_.columns * steps_.column_bytes;
    }
    --left_;
    return rows;
  }

 private:
  const Steps& steps_;
  int plane_shift_;
  SharedAddress top_row_;
  SharedAddress weights_;
  int offset_;  ///< In a row of the halo, before the swizzle.
  int left_;
  int column_ = 0;
};

template <Accumulation Kind, int Taps, class Sums>
__device__ inline void multiply_as_warp(Sums& sums, BandWalk<Taps, Sums> walk) {
#pragma unroll 1
  do {
    const auto rows = walk.next();
    multiply_taps<Kind, Taps>(sums.fragments, rows.at, [&](int tap, int part) {
      return load_matrices(rows.weights + lane() * kOctetBytes + tap * step_bytes(Sums::kColumns) +
                           part * kWeightFragmentBytes);
    });
  } while (walk.left() > 0);
}

/// Loads the pixels of `Count` steps of the walk, and runs their products.
template <int Count, int Taps, class Sums>
__device__ inline void multiply_steps_as_team(Sums& sums, BandWalk<Taps, Sums>& walk) {
  typename BandWalk<Taps, Sums>::Rows steps[Count];
#pragma unroll
  for (auto& rows : steps) rows = walk.next();
  run_team_products([&] {
#pragma unroll
    for (int i = 0; i < Count * Taps; ++i) {
      const auto& rows = steps[i / Taps];
      const std::uint64_t weights = describe_weights(rows.weights, i % Taps * step_bytes(Sums::kColumns));
#pragma unroll
      for (int fragment = 0; fragment < Sums::kFragments; ++fragment)
        start_team_product(sums.fragments[fragment], rows.at[fragment + i % Taps], weights);
    }
  });
}

/// Each round waits for its products, so small tiles put two steps into one.
template <int Taps, class Sums>
__device__ inline void multiply_as_team(Sums& sums, BandWalk<Taps, Sums> walk) {
  if constexpr (Sums::kFragments == 1 || Sums::kFragments + Taps <= 4) {
#pragma unroll 1
    while (walk.left() >= 2) multiply_steps_as_team<2>(sums, walk);
    if (walk.left() > 0) multiply_steps_as_team<1>(sums, walk);
  } else {
#pragma unroll 1
    do {
      multiply_steps_as_team<1>(sums, walk);
    } while (walk.left() > 0);
  }
}

template <int Taps, class Sums>
__device__ inline void multiply_band(Sums& sums, const Steps& steps, int plane_shift, SharedAddress top_row,
                                     SharedAddress weights, Accumulation accumulation) {
  const BandWalk<Taps, Sums> walk(steps, plane_shift, top_row, weights);
  if constexpr (kHasTeamProducts) {
    multiply_as_team(sums, walk);
  } else if (Taps > 1 && accumulation == Accumulation::TwoStage) {
    multiply_as_warp<Accumulation::TwoStage>(sums, walk);
  } else {
    multiply_as_warp<Accumulation::Floats>(sums, walk);
  }
}

template <class Sums>
__device__ inline void multiply_chunk(Sums& sums, const Chunk& chunk, SharedAddress halo,
                                      SharedAddress weights, Accumulation accumulation) {
  Steps steps = chunk.steps;
  if constexpr (kHasTeamProducts) {  // Their descriptions of the weights must lie in uniform registers.
    weights = uniform(weights);
    for (int* count : {&steps.depths, &steps.columns, &steps.rows, &steps.row_spacing})
      *count = uniform(*count);
  }
  const int plane_shift = chunk.halo.plane_shift;
  SharedAddress top_row =
      halo + (team_warp() * Sums::kRows + lane() / 8 % 2 * Sums::kFragments) * steps.row_bytes;
  int left = steps.rows;
#pragma unroll 1
  do {
    const int taps = band_taps(left, steps.row_spacing);
    if (taps == 3) {
      multiply_band<3>(sums, steps, plane_shift, top_row, weights, accumulation);
    } else if (taps == 2) {
      multiply_band<2>(sums, steps, plane_shift, top_row, weights, accumulation);
    } else {
      multiply_band<1>(sums, steps, plane_shift, top_row, weights, accumulation);
    }
    left -= taps;
    top_row += taps * steps.row_spacing * steps.row_bytes;
    weights += taps * step_bytes(Sums::kColumns);
  } while (left > 0);
}

}  // namespace impasto::cuda
