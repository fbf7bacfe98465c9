// Computes an instance norm's scale and shift for up to four channels, in threads that together store the
// whole feature map.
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

  /// Adds the values as they are stored, since the norm will be applied to those.
  __device__ void add(const float (&values)[Channels], DataType type) {
#pragma unroll
    for (int i = 0; i < Channels; ++i) {
      const double stored = type == DataType::Float16 ? __half2float(__float2half(values[i])) : values[i];
      sums_[2 * i] += stored;
      sums_[2 * i + 1] += stored * stored;
    }
  }

  /// These return the totals scattered over the lanes, as `block_sum` does.
  __device__ double warp_totals() { return warp_sum<4>(warp_reduce_scatter(sums_)); }
  __device__ double block_totals() { return block_sum(sums_); }

  /// Stores the scale and shift, given the totals over all pixels and one over their number. The whole warp
  /// must call it.
  __device__ void store_factors(double scattered, int image, double inverse_pixels) const {
    const double moment = scattered * inverse_pixels;
    const int own = threadIdx.x % Channels;
    const double mean = broadcast_total(moment, 2 * own);
    const double variance = broadcast_total(moment, 2 * own + 1) - mean * mean;
    if (threadIdx.x % kWarpSize >= Channels) return;
    norm_.store(std::int64_t{image} * norm_.channels + channel_, wanted_, static_cast<float>(mean),
                static_cast<float>(variance));
  }

 private:
  const NormRef& norm_;
  int channel_;
  NormRef::Affine wanted_;
  /// The totals, as [channel, sum or sum of squares]. A double holds the square of an fp16 value with bits to
  /// spare.
  double sums_[2 * kPlaceWidth] = {};
};

}  // namespace impasto::cuda
