#pragma once

#include "backends/cuda/gemm/gemm_shape.h"

namespace impasto::cuda {

/// A convolution kernel with the packed weights of a `GemmShape`. If sources have per-channel scales, its
/// scratch memory holds the weights times those scales.
class GemmKernel : public CudaKernel {
 public:
  GemmKernel(Convolution conv, const Gpu& gpu, const CompileContext& context);

  std::size_t scratch_bytes() const override { return is_scaled() ? shape_.weight_bytes() : 0; }
  std::vector<PackedWeightSpan> packed_weights() override;
  bool is_reversible() const override { return true; }

 protected:
  /// Returns the weights for a dispatch. For the first work range of a run, it launches the kernel that
  /// scales them.
  GemmWeights weights_for(const Dispatch& dispatch, const Stream& stream) const;

  Convolution conv_;
  GemmShape shape_;

 private:
  std::byte* bias() const { return packed_->data() + shape_.weight_bytes(); }
  bool is_scaled() const { return std::ranges::any_of(conv_.sources, &ConvolutionSource::is_transformed); }

  std::shared_ptr<const DeviceMemory> packed_;
};

/// The arguments for multiplying packed weights by a scale for each input channel.
struct ScaleArguments {
  const std::byte* weights;
  std::byte* scaled;
  const float* scales[kMaxSources];  ///< A pointer is null if that source has no scale.
  int channels[kMaxSources];
  Segment segments[kMaxSegments];
  int steps;
  int output_tiles;
  bool is_bf16x3;
  OverflowFlag overflow;
};

void launch_weight_scaling(const ScaleArguments& arguments, const Stream& stream);

}  // namespace impasto::cuda
