// The ways from sums to memory that stay in float32.
#pragma once

#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/sums.cuh"

namespace impasto::cuda {

/// Any epilogue. It takes a few rows at a time, so that the kernel holds one copy of the interpreter.
template <class Sums>
__device__ inline void interpret_and_store(const TileArguments& conv, const Slab& slab, Sums& sums,
                                           Position first) {
  constexpr int kValues = Sums::kValues;
  constexpr int kRowsAtOnce = std::clamp(16 / kValues, 1, Sums::kRows);
  const StoreArguments& store = conv.store;
  const int rows = min(conv.phase_rows - first.row, Sums::kRows);
#pragma unroll 1
  for (int top = 0; top < rows; top += kRowsAtOnce) {
    float values[kRowsAtOnce * kValues];
#pragma unroll
    for (int row = 0; row < Sums::kRows; ++row) {
#pragma unroll
      for (int value = 0; value < kValues; ++value) {
        if (row < kRowsAtOnce) values[row * kValues + value] = sums.at(row, value);
        if (row + kRowsAtOnce < Sums::kRows) sums.at(row, value) = sums.at(row + kRowsAtOnce, value);
      }
    }
    finish_values<Sums::kRun>(store, image(), values, [&](int i) {
      const ColumnPlace place = slab.places[Sums::column_of(i % kValues)];
      return Place{(first.row + top + i / kValues) * store.row_phases + place.row_phase,
                   first.column * store.column_phases + place.column_phase, place.channel};
    });
  }
}

template <class Sums>
__device__ inline void store_partial_sums(const TileArguments& conv, const Slab& slab, Sums& sums,
                                          Position first, int split) {
  const PartialSums& partial = conv.partial;
  const StoreArguments& store = conv.store;
  if (first.column >= conv.phase_columns) return;
#pragma unroll
  for (int value = 0; value < Sums::kValues; value += 4) {
    const ColumnPlace place = slab.places[Sums::column_of(value)];
    if (place.channel >= store.channels) continue;
    const int phase =
        (image() * store.row_phases + place.row_phase) * store.column_phases + place.column_phase;
    const int map = (phase * store.channels + place.channel) / 4;
    float4* to = reinterpret_cast<float4*>(partial.data + split * partial.split_stride) +
                 (map * conv.phase_rows + first.row) * conv.phase_columns + first.column;
#pragma unroll
    for (int row = 0; row < Sums::kRows; ++row) {
      if (first.row + row >= conv.phase_rows) continue;
      to[row * conv.phase_columns] = {sums.at(row, value), sums.at(row, value + 1), sums.at(row, value + 2),
                                      sums.at(row, value + 3)};
    }
  }
}

}  // namespace impasto::cuda
