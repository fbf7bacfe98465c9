// The general kernel's main loop over one K tile, and the copy of its weights to shared memory.
#pragma once

#include "backends/cuda/tensor_cores/kernel/halo.cuh"
#include "backends/cuda/tensor_cores/kernel/taps.cuh"
#include "backends/cuda/tensor_cores/kernel/wgmma.cuh"

namespace impasto::cuda {

/// The weights that one `load_matrices` reads: 16 columns, as [8 columns, half of K, column].
constexpr int kWeightFragmentBytes = step_bytes(16);

/// Starts to copy a K tile's weights, in the order in which the MMAs read them. `warps` warps share the work.
template <class Accumulators, Reads HowOften>
__device__ inline void copy_weights(const TileArguments& conv, const NTile& n_tile, const KTile& k_tile,
                                    SharedAddress to, int warp, int warps) {
  const KSteps steps = k_tile.steps;
  const WeightRows weight_rows = k_tile.weight_rows;
  const int half = lane() / 8 % 2;
  unsigned stored_columns[Accumulators::kColumns / 16];
#pragma unroll
  for (int fragment = 0; fragment < Accumulators::kColumns / 16; ++fragment) {
    const unsigned column =
        ColumnOrder{Accumulators::kRun}.column_at(fragment * 16 + lane() / 16 * 8 + lane() % 8);
    stored_columns[fragment] = conv.weight_order.position_of(n_tile.first_column + column);
  }
  int channel_step = 0;
  int column = 0;
  int row = warp;
#pragma unroll 1
  for (int step = warp; step < steps.count(); step += warps, row += warps) {
    for (; row >= steps.rows; row -= steps.rows) ++column;
    for (; column >= steps.columns; column -= steps.columns) ++channel_step;
    const bool exists = half == 0 || column < weight_rows.whole_columns;
    const int half8 = weight_rows.first + channel_step * weight_rows.per_channel_step +
                      column * weight_rows.per_column + row * weight_rows.per_row +
                      (exists ? half * weight_rows.per_half : 0);
    const std::byte* from = advanced(conv.weights, half8, conv.weight_columns * kHalf8Bytes);
#pragma unroll
    for (int fragment = 0; fragment < Accumulators::kColumns / 16; ++fragment) {
      copy_half8<HowOften>(to + step * step_bytes(Accumulators::kColumns) + fragment * kWeightFragmentBytes +
                               lane() * kHalf8Bytes,
                           advanced(from, stored_columns[fragment], kHalf8Bytes), exists);
    }
  }
}

/// A lane's iterator over the k-steps of a band of taps, which are ordered [channel step, column].
template <int Taps, class Accumulators>
class BandIterator {
 public:
  /// The A fragments of a band. Vertically adjacent taps share them: tap `t` of fragment `f` reads
  /// `at[f + t]`.
  struct Rows {
    uint4 at[Accumulators::kFragments + Taps - 1];
    SharedAddress weights;
  };

  __device__ BandIterator(const KSteps& steps, int plane_shift, SharedAddress top_row, SharedAddress weights)
      : steps_(steps),
        plane_shift_(plane_shift),
        top_row_(top_row),
        weights_(weights),
        offset_((lane() % 8 << plane_shift) * kHalf8Bytes + lane() / 16 * steps.half_bytes),
        left_(steps.channel_steps * steps.columns) {}

  __device__ int left() const { return left_; }

  __device__ Rows next() {
    Rows rows{{}, weights_};
    const SharedAddress pixels = top_row_ + swizzled(offset_, plane_shift_);
#pragma unroll
    for (int row = 0; row < Accumulators::kFragments + Taps - 1; ++row)
      rows.at[row] = load_matrices(pixels + row * steps_.row_bytes);
    weights_ += steps_.rows * step_bytes(Accumulators::kColumns);
    offset_ += steps_.column_bytes;
    if (++column_ == steps_.columns) {
      column_ = 0;
      offset_ += 2 * kHalf8Bytes - steps_.columns * steps_.column_bytes;
    }
    --left_;
    return rows;
  }

 private:
  const KSteps& steps_;
  int plane_shift_;
  SharedAddress top_row_;
  SharedAddress weights_;
  int offset_;  ///< The byte offset in a row of the halo, before the swizzle.
  int left_;
  int column_ = 0;
};

template <Accumulation Kind, int Taps, class Accumulators>
__device__ inline void multiply_as_warp(Accumulators& acc, BandIterator<Taps, Accumulators> band) {
#pragma unroll 1
  do {
    const auto rows = band.next();
    multiply_taps<Kind, Taps>(acc.fragments, rows.at, [&](int tap, int part) {
      return load_matrices(rows.weights + lane() * kHalf8Bytes + tap * step_bytes(Accumulators::kColumns) +
                           part * kWeightFragmentBytes);
    });
  } while (band.left() > 0);
}

/// Loads the A fragments of `Count` steps of the iterator, and runs their `wgmma` instructions.
template <int Count, int Taps, class Accumulators>
__device__ inline void multiply_steps_as_warpgroup(Accumulators& acc,
                                                   BandIterator<Taps, Accumulators>& band) {
  typename BandIterator<Taps, Accumulators>::Rows steps[Count];
#pragma unroll
  for (auto& rows : steps) rows = band.next();
  run_wgmma_group([&] {
#pragma unroll
    for (int i = 0; i < Count * Taps; ++i) {
      const auto& rows = steps[i / Taps];
      const std::uint64_t weights =
          weight_descriptor(rows.weights, i % Taps * step_bytes(Accumulators::kColumns));
#pragma unroll
      for (int fragment = 0; fragment < Accumulators::kFragments; ++fragment)
        start_wgmma(acc.fragments[fragment], rows.at[fragment + i % Taps], weights);
    }
  });
}

/// Runs a band with `wgmma`. Each group of those is waited for, so small tiles put two steps into one group.
template <int Taps, class Accumulators>
__device__ inline void multiply_as_warpgroup(Accumulators& acc, BandIterator<Taps, Accumulators> band) {
  if constexpr (Accumulators::kFragments == 1 || Accumulators::kFragments + Taps <= 4) {
#pragma unroll 1
    while (band.left() >= 2) multiply_steps_as_warpgroup<2>(acc, band);
    if (band.left() > 0) multiply_steps_as_warpgroup<1>(acc, band);
  } else {
#pragma unroll 1
    do {
      multiply_steps_as_warpgroup<1>(acc, band);
    } while (band.left() > 0);
  }
}

template <int Taps, class Accumulators>
__device__ inline void multiply_band(Accumulators& acc, const KSteps& steps, int plane_shift,
                                     SharedAddress top_row, SharedAddress weights,
                                     Accumulation accumulation) {
  const BandIterator<Taps, Accumulators> band(steps, plane_shift, top_row, weights);
  if constexpr (kHasWgmma) {
    multiply_as_warpgroup(acc, band);
  } else if (Taps > 1 && accumulation == Accumulation::TwoStage) {
    multiply_as_warp<Accumulation::TwoStage>(acc, band);
  } else {
    multiply_as_warp<Accumulation::Fp32>(acc, band);
  }
}

template <class Accumulators>
__device__ inline void multiply_k_tile(Accumulators& acc, const KTile& k_tile, SharedAddress halo,
                                       SharedAddress weights, Accumulation accumulation) {
  KSteps steps = k_tile.steps;
  if constexpr (kHasWgmma) {  // The weights' descriptors must be in uniform registers.
    weights = uniform(weights);
    for (int* count : {&steps.channel_steps, &steps.columns, &steps.rows, &steps.row_spacing})
      *count = uniform(*count);
  }
  const int plane_shift = k_tile.halo.plane_shift;
  SharedAddress top_row =
      halo +
      (warpgroup_warp() * Accumulators::kRows + lane() / 8 % 2 * Accumulators::kFragments) * steps.row_bytes;
  int left = steps.rows;
#pragma unroll 1
  do {
    const int taps = band_taps(left, steps.row_spacing);
    if (taps == 3) {
      multiply_band<3>(acc, steps, plane_shift, top_row, weights, accumulation);
    } else if (taps == 2) {
      multiply_band<2>(acc, steps, plane_shift, top_row, weights, accumulation);
    } else {
      multiply_band<1>(acc, steps, plane_shift, top_row, weights, accumulation);
    }
    left -= taps;
    top_row += taps * steps.row_spacing * steps.row_bytes;
    weights += taps * step_bytes(Accumulators::kColumns);
  } while (left > 0);
}

}  // namespace impasto::cuda
