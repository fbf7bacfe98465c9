// The statistics of an instance norm, which either a kernel of their own or a convolution's epilogue
// accumulates.
#pragma once

#include "backends/cuda/gpu.h"

#ifdef __CUDACC__
#include "backends/cuda/device/launch.cuh"
#endif

namespace impasto::cuda {

/// The moments of some of a channel's values, shifted by a pivot that is one of those values. Unshifted sums
/// of squares would suffer from cancellation.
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
        group_size(factors.group_size),
        epsilon(factors.epsilon) {}

#ifdef __CUDACC__
  struct Affine {
    float gamma;
    float beta;
  };

  __device__ Affine affine(int channel) const {
    return {gamma[channel * gamma_stride], beta[channel * beta_stride]};
  }

  /// Prefetches gamma and beta. They may be another kernel's result, so they cannot be loaded before
  /// `await_inputs`.
  __device__ void prefetch_affine(int channel) const {
    if (scale == nullptr) return;
    prefetch(gamma + channel * gamma_stride);
    prefetch(beta + channel * beta_stride);
  }

  __device__ void store(std::int64_t image_and_channel, Affine wanted, float mean, float variance) const {
    if (channel_moments != nullptr) {
      channel_moments[image_and_channel] = {1, mean, 0, variance};
      return;
    }
    const float factor = wanted.gamma * rsqrtf((variance < 0 ? 0 : variance) + epsilon);
    scale[image_and_channel] = factor;
    shift[image_and_channel] = wanted.beta - mean * factor;
  }
#endif

  const float* gamma = nullptr;
  const float* beta = nullptr;
  float* scale = nullptr;  ///< It is null if there is no norm.
  float* shift = nullptr;
  std::int64_t gamma_stride = 0;
  std::int64_t beta_stride = 0;
  int channels = 0;
  int images = 0;
  int group_size = 1;
  float epsilon = 0;
  /// If it is set, `store` writes each channel's moments here, so that those of a group can be merged.
  Moments* channel_moments = nullptr;
};

/// Turns `moments`, which are [image, channel, partial], into the norm's scale and shift.
void launch_moment_merge(const Moments* moments, int partials, const NormRef& norm, const Stream& stream);

}  // namespace impasto::cuda
