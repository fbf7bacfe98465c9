#include "backends/cuda/gemm/gemm_kernel.h"

namespace impasto::cuda {

GemmKernel::GemmKernel(Convolution conv, const Gpu& gpu, const CompileContext& context)
    : conv_(std::move(conv)), shape_(conv_), packed_(shape_.on_device(conv_, gpu, context)) {}

std::vector<PackedWeightSpan> GemmKernel::packed_weights() {
  return {{packed_->data(), shape_.weight_bytes(), PackedWeightSpan::Format::Float16},
          {bias(), sizeof(float) * shape_.padded_tiles() * kTileOutputs}};
}

GemmWeights GemmKernel::weights_for(const Dispatch& dispatch, const Stream& stream) const {
  const GemmWeights weights{is_scaled() ? dispatch.scratch.address() : packed_->data(),
                            reinterpret_cast<const float*>(bias()), shape_.steps, is_scaled()};
  if (!is_scaled() || dispatch.range.begin > 0) return weights;

  ScaleArguments scaling{.weights = packed_->data(),
                         .scaled = dispatch.scratch.address(),
                         .steps = shape_.steps,
                         .output_tiles = shape_.padded_tiles(),
                         .is_bf16x3 = shape_.has_fp32_sources,
                         .overflow = OverflowFlag(dispatch)};
  for (std::size_t index = 0; index < conv_.sources.size(); ++index) {
    const ConvolutionSource& source = conv_.sources[index];
    scaling.scales[index] = source.scale ? dispatch.address<float>(*source.scale) : nullptr;
    scaling.channels[index] = static_cast<int>(source.view.shape[Channel]);
  }
  std::ranges::copy(shape_.segments, scaling.segments);
  launch_weight_scaling(scaling, stream);
  return weights;
}

}  // namespace impasto::cuda
