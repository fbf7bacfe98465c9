// The statistics of instance norm, which a kernel of their own or a convolution's store may gather.
#pragma once

#include "backends/cuda/gpu.h"

#ifdef __CUDACC__
#include "backends/cuda/device/launch.cuh"
#endif

namespace impasto::cuda {

/// Sums over some of a channel's values, less a pivot that is one of them: raw squares would cancel.
struct alignas(16) Moments {
  float count;
  float pivot;
  float sum;
  float sum_of_squares;
};

struct NormRef {
  NormRef() = default;
  NormRef(const Dispatch& dispatch, const NormScaleShift& factors)
      : gamma(dispatch.address<float>(factors.gamma)),
        beta(dispatch.address<float>(factors.beta)),
        scale(dispatch.address<float>(factors.scale)),
        shift(dispatch.address<float>(factors.shift)),
        gamma_stride(factors.gamma.strides[0]),
        beta_stride(factors.beta.strides[0]),
        channels(static_cast<int>(factors.gamma.shape[0])),
        images(static_cast<int>(factors.scale.shape[0])),
        epsilon(factors.epsilon) {}

#ifdef __CUDACC__
  struct Affine {
    float gamma;
    float beta;
  };

  __device__ Affine affine(int channel) const {
    return {gamma[channel * gamma_stride], beta[channel * beta_stride]};
  }

  /// They may be another kernel's result, so they cannot be read before `await_inputs`.
  __device__ void prefetch_affine(int channel) const {
    if (scale == nullptr) return;
    prefetch(gamma + channel * gamma_stride);
    prefetch(beta + channel * beta_stride);
  }

  __device__ void store(std::int64_t image_and_channel, Affine wanted, float mean, float variance) const {
    const float factor = wanted.gamma * rsqrtf((variance < 0 ? 0 : variance) + epsilon);
    scale[image_and_channel] = factor;
    shift[image_and_channel] = wanted.beta - mean * factor;
  }
#endif

  const float* gamma = nullptr;
  const float* beta = nullptr;
  float* scale = nullptr;  ///< Null if there is no norm.
  float* shift = nullptr;
  std::int64_t gamma_stride = 0;
  std::int64_t beta_stride = 0;
  int channels = 0;
  int images = 0;
  float epsilon = 0;
};

/// Turns `moments`, which are [image, channel, share], into the norm's factors.
void launch_moment_merge(const Moments* moments, int shares, const NormRef& norm, const Stream& stream);

}  // namespace impasto::cuda
