// What a source asks for on load: a norm's scale and shift, and an activation.
#pragma once

#include "backends/cuda/tensor_cores/kernel/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/sums.cuh"

namespace impasto::cuda {

/// A source's scale and shift, for the channels of an octet.
class OctetFactors {
 public:
  __device__ OctetFactors(const HaloSource& source, int channel) {
    load(source.scale, min(channel, source.channels - kOctet), 1, scale_);
    load(source.shift, min(channel, source.channels - kOctet), 0, shift_);
  }

  /// `round` makes a pair of halves of two floats.
  template <class Round>
  __device__ uint4 apply(uint4 octet, Round round) const {
    const auto change = [&](unsigned bits, int i) {
      const float2 pair = __half22float2(as_pair(bits));
      return bits_of(round(pair.x * scale_[i] + shift_[i], pair.y * scale_[i + 1] + shift_[i + 1]));
    };
    return {change(octet.x, 0), change(octet.y, 2), change(octet.z, 4), change(octet.w, 6)};
  }

 private:
  __device__ static void load(const HaloSource::Factor& factor, int channel, float absent,
                              float (&values)[kOctet]) {
    if (factor.data != nullptr)
      return load_vector<kOctet>(factor.data + image() * factor.batch_stride + channel, values);
#pragma unroll
    for (float& value : values) value = absent;
  }

  float scale_[kOctet];
  float shift_[kOctet];
};

/// Has the block bring all factors into its first-level cache. Each chunk would otherwise wait for its own.
__device__ inline void warm_factors(const TileArguments& conv) {
#pragma unroll 1
  for (int index = 0; index < kMaxSources && conv.sources[index].channels > 0; ++index) {
    const HaloSource& source = conv.sources[index];
    const HaloSource::Factor factor = threadIdx.x % 2 == 0 ? source.scale : source.shift;
    const int channel = threadIdx.x / 2 * kOctet;
    if (factor.data != nullptr && channel < source.channels)
      touch(factor.data + image() * factor.batch_stride + channel);
  }
}

/// A way for `OctetFactors` to round, with any negative slope.
struct RoundLeaky {
  __device__ explicit RoundLeaky(const HaloSource& source)
      : slopes(__float2half2_rn(source.negative_slope)) {}
  __device__ __half2 operator()(float low, float high) const {
    return leaky(__floats2half2_rn(low, high), slopes);
  }

  __half2 slopes;
};

}  // namespace impasto::cuda
