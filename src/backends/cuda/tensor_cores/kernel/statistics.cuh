// The instance norm statistics in the epilogue, which each warp accumulates over all of its tiles.
#pragma once

#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/tensor_cores/kernel/fp16_tile.cuh"

namespace impasto::cuda {

template <class Accumulators>
class WarpMoments {
 public:
  /// Adds a tile's values as they are stored, since the norm will be applied to those. It overwrites the
  /// tile.
  __device__ void add(const TileArguments& conv, Fp16Tile<Accumulators>& tile, Position first) {
    const int rows = min(conv.phase_rows - first.row, Accumulators::kRows);
    const int columns = min(conv.phase_columns - (first.column - quad()), kTileWidth);
    if (count_ == 0) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair)
        pivots_[pair] = __shfl_sync(kAllLanes, tile.at(0, pair), lane() % kQuadLanes);
    }
    count_ += rows * columns;
    if (rows < Accumulators::kRows || columns < kTileWidth) {
      const int own_rows = quad() < columns ? rows : 0;
#pragma unroll
      for (int i = 0; i < Accumulators::kRows * kPairs; ++i) {
        if (i / kPairs >= own_rows) tile.at(i / kPairs, i % kPairs) = pivots_[i % kPairs];
      }
    }

#pragma unroll
    for (int four = 0; four < kPairs / 2; ++four) {
      float moments[8] = {};  // [channel, sum or sum of squares]
#pragma unroll
      for (int row = 0; row < Accumulators::kRows; ++row) {
#pragma unroll
        for (int channel = 0; channel < 4; ++channel) {
          const int pair = 2 * four + channel / 2;
          const float deviation = element(__hsub2(tile.at(row, pair), pivots_[pair]), channel % 2);
          moments[2 * channel] += deviation;
          moments[2 * channel + 1] += deviation * deviation;
        }
      }
      totals_[four] += warp_reduce_scatter(moments);
    }
  }

  /// Resumes from the moments that an earlier launch stored.
  __device__ void load(const TileArguments& conv, const NTile& n_tile) {
    count_ = static_cast<int>(own_moments(conv, n_tile.place(0), 0).count);
#pragma unroll
    for (int four = 0; four < kPairs / 2; ++four) {
      const ColumnPlace place = n_tile.place(Accumulators::column_of(4 * four));
      if (place.channel >= conv.store.channels) continue;
      const auto pivot = [&](int channel) { return own_moments(conv, place, channel).pivot; };
      pivots_[2 * four] = __floats2half2_rn(pivot(0), pivot(1));
      pivots_[2 * four + 1] = __floats2half2_rn(pivot(2), pivot(3));
      const Moments& moments = own_moments(conv, place, quad() / 2);
      totals_[four] = quad() % 2 == 0 ? moments.sum : moments.sum_of_squares;
    }
  }

  __device__ void store(const TileArguments& conv, const NTile& n_tile) const {
    const int channel = quad() / 2;
#pragma unroll
    for (int four = 0; four < kPairs / 2; ++four) {
      const ColumnPlace place = n_tile.place(Accumulators::column_of(4 * four));
      const float sum_of_squares = __shfl_xor_sync(kAllLanes, totals_[four], kQuadLanes);
      const float low = element(pivots_[2 * four], channel % 2);
      const float high = element(pivots_[2 * four + 1], channel % 2);
      if (place.channel < conv.store.channels && quad() % 2 == 0)
        own_moments(conv, place, channel) = {static_cast<float>(count_), channel < 2 ? low : high,
                                             totals_[four], sum_of_squares};
    }
  }

 private:
  static constexpr int kPairs = Fp16Tile<Accumulators>::kPairs;

  /// Returns this warp's moments for one of the four channels at `place`.
  __device__ static Moments& own_moments(const TileArguments& conv, ColumnPlace place, int channel) {
    const EpilogueArguments& store = conv.store;
    const int block_warps = blockDim.x / kWarpSize;
    const std::int64_t map = std::int64_t{image()} * store.channels + place.channel + channel;
    const std::int64_t phase =
        (map * store.row_phases + place.row_phase) * store.column_phases + place.column_phase;
    return conv.moments[(phase * gridDim.y + blockIdx.y) * block_warps + threadIdx.x / kWarpSize];
  }

  __device__ static float element(__half2 pair, int index) {
    return index == 0 ? __low2float(pair) : __high2float(pair);
  }

  int count_ = 0;
  __half2 pivots_[kPairs] = {};
  /// For each four channels, the one of their eight totals that this quad holds.
  float totals_[kPairs / 2] = {};
};

}  // namespace impasto::cuda
