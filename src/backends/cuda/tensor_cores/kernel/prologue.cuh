// The prologue, which is applied to a source as it is loaded: a norm's scale and shift, and a leaky ReLU.
#pragma once

#include "backends/cuda/tensor_cores/kernel/accumulators.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {

/// A source's scale and shift for the channels of one half8.
class Half8ScaleShift {
 public:
  __device__ Half8ScaleShift(const HaloSource& source, int channel) {
    load(source.scale, min(channel, source.channels - kHalf8Width), 1, scale_);
    load(source.shift, min(channel, source.channels - kHalf8Width), 0, shift_);
  }

  /// Scales and shifts a half8 in fp32. `round` converts two floats to a `__half2`.
  template <class Round>
  __device__ uint4 apply(uint4 half8, Round round) const {
    const auto change = [&](unsigned bits, int i) {
      const float2 pair = __half22float2(as_pair(bits));
      return bits_of(round(pair.x * scale_[i] + shift_[i], pair.y * scale_[i + 1] + shift_[i + 1]));
    };
    return {change(half8.x, 0), change(half8.y, 2), change(half8.z, 4), change(half8.w, 6)};
  }

 private:
  __device__ static void load(const HaloSource::Factor& factor, int channel, float absent,
                              float (&values)[kHalf8Width]) {
    if (factor.data != nullptr)
      return load_vector<kHalf8Width>(factor.data + image() * factor.batch_stride + channel, values);
#pragma unroll
    for (float& value : values) value = absent;
  }

  float scale_[kHalf8Width];
  float shift_[kHalf8Width];
};

/// Prefetches all scales and shifts into the L1 cache. Each K tile would otherwise wait for its own.
__device__ inline void prefetch_scale_shift(const TileArguments& conv) {
#pragma unroll 1
  for (int index = 0; index < kMaxSources && conv.sources[index].channels > 0; ++index) {
    const HaloSource& source = conv.sources[index];
    const HaloSource::Factor factor = threadIdx.x % 2 == 0 ? source.scale : source.shift;
    const int channel = threadIdx.x / 2 * kHalf8Width;
    if (factor.data != nullptr && channel < source.channels)
      prefetch_l1(factor.data + image() * factor.batch_stride + channel);
  }
}

/// A rounding function for `Half8ScaleShift` that applies a leaky ReLU with any negative slope.
struct RoundLeaky {
  __device__ explicit RoundLeaky(const HaloSource& source)
      : slopes(__float2half2_rn(source.negative_slope)) {}
  __device__ __half2 operator()(float low, float high) const {
    return leaky(__floats2half2_rn(low, high), slopes);
  }

  __half2 slopes;
};

}  // namespace impasto::cuda
