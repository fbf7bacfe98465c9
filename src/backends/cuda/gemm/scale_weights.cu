// Applies a scale for each input channel to the weights, which are far fewer than the pixels.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/gemm/gemm_kernel.h"

namespace impasto::cuda {
namespace {

constexpr int kStepVectors = kStepBytes / 2 / kVectorChannels;

__global__ void __launch_bounds__(kBlockSize) scale_weights(const __grid_constant__ ScaleArguments scaling) {
  launch_dependents();
  const unsigned vector = blockIdx.x * kBlockSize + threadIdx.x;
  float weights[kVectorChannels];
  load_vector<kVectorChannels>(
      reinterpret_cast<const __half*>(scaling.weights) + std::size_t{vector} * kVectorChannels, weights);

  int step = vector / kStepVectors % scaling.steps;
  const Segment* segment = scaling.segments;
  const auto taps = [&] { return segment->tap_rows * segment->tap_columns; };
  for (; step >= segment->channel_steps * taps(); ++segment) step -= segment->channel_steps * taps();
  const int channel = step / taps() * kStepChannels + vector / 8 % 2 * kVectorChannels;
  const float* scale = scaling.scales[segment->source];

  await_inputs();
#pragma unroll
  for (int i = 0; i < kVectorChannels; ++i) {
    if (scale != nullptr && channel + i < scaling.channels[segment->source]) weights[i] *= scale[channel + i];
  }
  scaling.overflow.watch(DataType::Float16, weights);
  store_vector<kVectorChannels>(
      reinterpret_cast<__half*>(scaling.scaled) + std::size_t{vector} * kVectorChannels, weights);
}

}  // namespace

void launch_weight_scaling(const ScaleArguments& arguments, const Stream& stream) {
  static_assert(kMaxTilesAcross * kStepVectors % kBlockSize == 0);
  launch_kernel(scale_weights,
                one_thread_each(std::int64_t{arguments.output_tiles} * arguments.steps * kStepVectors),
                stream, arguments);
}

}  // namespace impasto::cuda
