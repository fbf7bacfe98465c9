// The weights' way into shared memory, and the products of a chunk.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/sums.cuh"
#include "backends/cuda/tensor_cores/kernel/warp_group.cuh"

namespace impasto::cuda {

/// One `load_matrices` of weights: [8 columns, half of the depth, column] for 16 columns.
constexpr int kWeightFragmentBytes = step_bytes(16);

/// Starts to copy a chunk's weights, in the order in which the products read them. `warps` share the work.
template <class Sums>
__device__ inline void copy_weights(const TileArguments& conv, const Slab& slab, const Chunk& chunk,
                                    SharedAddress to, int warp, int warps) {
  const Steps steps = chunk.steps;
  const Octets octets = chunk.octets;
  const int half = lane() / 8 % 2;
  const int position = lane() / 16 * 8 + lane() % 8;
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
    const std::byte* from =
        conv.weights + (std::int64_t{octet} * conv.weight_columns + slab.first_column) * kOctetBytes;
#pragma unroll
    for (int fragment = 0; fragment < Sums::kColumns / 16; ++fragment) {
      copy_octet(
          to + step * step_bytes(Sums::kColumns) + fragment * kWeightFragmentBytes + lane() * kOctetBytes,
          from + Sums::column_at(fragment * 16 + position) * kOctetBytes, exists);
    }
  }
}

/// One step for each of `Taps` taps, one below the other. Tap `t` of fragment `f` reads `rows[f + t]`.
template <int Taps, class Sums>
__device__ inline void multiply_as_warp(Sums& sums, const uint4* rows, SharedAddress weights) {
#pragma unroll
  for (int tap = 0; tap < Taps; ++tap) {
#pragma unroll
    for (int part = 0; part < Sums::kColumns / 16; ++part) {
      const uint4 columns = load_matrices(weights + lane() * kOctetBytes + tap * step_bytes(Sums::kColumns) + part * kWeightFragmentBytes);
#pragma unroll
      for (int fragment = 0; fragment < Sums::kFragments; ++fragment) {
        multiply_add(sums.fragments[fragment][2 * part], rows[fragment + tap], columns.x, columns.y);
        multiply_add(sums.fragments[fragment][2 * part + 1], rows[fragment + tap], columns.z, columns.w);
      }
    }
  }
}

template <int Taps, class Sums>
__device__ inline void multiply_as_team(Sums& sums, const uint4* rows, SharedAddress weights) {
  run_team_products([&] {
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) {
      const std::uint64_t step = describe_weights(weights) + tap * step_bytes(Sums::kColumns) / kOctetBytes;
#pragma unroll
      for (int fragment = 0; fragment < Sums::kFragments; ++fragment) start_team_product(sums.fragments[fragment], rows[fragment + tap], step);
    }
  });
}

/// Taps that lie one below the other share their pixels: each row is loaded once.
template <int Taps, class Sums>
__device__ inline void multiply_taps(Sums& sums, SharedAddress pixels, int row_bytes, SharedAddress weights) {
  uint4 rows[Sums::kFragments + Taps - 1];
#pragma unroll
  for (int row = 0; row < Sums::kFragments + Taps - 1; ++row) rows[row] = load_matrices(pixels + row * row_bytes);
  if constexpr (kHasTeamProducts) {
    multiply_as_team<Taps>(sums, rows, weights);
  } else {
    multiply_as_warp<Taps>(sums, rows, weights);
  }
}

/// Those taps at every depth and column.
template <int Taps, class Sums>
__device__ inline void multiply_band(Sums& sums, const Steps& steps, SharedAddress pixels, int row_bytes,
                                     SharedAddress weights) {
  const int next_depth = 2 * steps.half_bytes - steps.columns * steps.column_bytes;
  int column = 0;
  int left = steps.depths * steps.columns;
#pragma unroll 1
  do {
    multiply_taps<Taps>(sums, pixels, row_bytes, weights);
    weights += steps.rows * step_bytes(Sums::kColumns);
    pixels += steps.column_bytes;
    if (++column == steps.columns) {
      column = 0;
      pixels += next_depth;
    }
  } while (--left > 0);
}

template <class Sums>
__device__ inline void multiply_chunk(Sums& sums, const Chunk& chunk, SharedAddress halo,
                                      SharedAddress weights) {
  const Steps steps = chunk.steps;
  const int row_bytes = chunk.halo.columns * kOctetBytes;
  const int row = team_warp() * Sums::kRows + lane() / 8 % 2 * Sums::kFragments;
  SharedAddress pixels = halo + row * row_bytes + lane() % 8 * kOctetBytes + lane() / 16 * steps.half_bytes;
  
#pragma unroll 1
  for (int left = steps.rows; left > 0;) {
    const int taps = band_taps(left, steps.row_spacing);
    if (taps == 3) {
      multiply_band<3>(sums, steps, pixels, row_bytes, weights);
    } else if (taps == 2) {
      multiply_band<2>(sums, steps, pixels, row_bytes, weights);
    } else {
      multiply_band<1>(sums, steps, pixels, row_bytes, weights);
    }
    left -= taps;
    pixels += taps * steps.row_spacing * row_bytes;
    weights += taps * step_bytes(Sums::kColumns);
  }
}

}  // namespace impasto::cuda
