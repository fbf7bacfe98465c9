// Instance norm's factors for up to four channels, from threads that between them store the whole map.
#pragma once

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {

template <int Channels>
class StoredMoments {
 public:
  __device__ StoredMoments(const NormRef& norm, int first_channel)
      : norm_(norm),
        channel_(first_channel + threadIdx.x % Channels),
        wanted_(is_wanted() ? norm.affine(channel_) : NormRef::Affine{}) {}

  __device__ bool is_wanted() const { return norm_.scale != nullptr; }

  /// Of the values as they are stored, since those are what the factors will be applied to.
  __device__ void add(const float (&values)[Channels], DataType type) {
#pragma unroll
    for (int i = 0; i < Channels; ++i) {
      const double stored = type == DataType::Float16 ? __half2float(__float2half(values[i])) : values[i];
      sums_[2 * i] += stored;
      sums_[2 * i + 1] += stored * stored;
    }
  }

  /// Dealt out to the lanes, as by `block_sum`.
  __device__ double warp_totals() { return warp_sum<4>(sum_and_deal(sums_)); }
  __device__ double block_totals() { return block_sum(sums_); }

  /// From the totals over all pixels, and one over their number. A whole warp calls it.
  __device__ void store_factors(double dealt, int image, double pixel_share) const {
    const double share = dealt * pixel_share;
    const int own = threadIdx.x % Channels;
    const double mean = dealt_total(share, 2 * own);
    const double variance = dealt_total(share, 2 * own + 1) - mean * mean;
    if (threadIdx.x % kWarpSize >= Channels) return;
    norm_.store(std::int64_t{image} * norm_.channels + channel_, wanted_, static_cast<float>(mean),
                static_cast<float>(variance));
  }

 private:
  const NormRef& norm_;
  int channel_;
  NormRef::Affine wanted_;
  /// [channel, sum or sum of squares]. Doubles hold the squares of halves with digits to spare.
  double sums_[2 * kPlaceWidth] = {};
};

}  // namespace impasto::cuda
