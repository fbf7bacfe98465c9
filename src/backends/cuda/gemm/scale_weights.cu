// Applies a scale for each input channel to the weights, which are far fewer than the pixels.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/gemm/gemm_kernel.h"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda {
namespace {

constexpr int kStepVectors = kStepBytes / 2 / kVectorChannels;
constexpr int kHalfStepVectors = 8;  ///< The distance between an output's two halves of a k-step.

/// The scales of the input channels in the k-step that holds a vector of packed weights.
class StepScales {
 public:
  __device__ StepScales(const ScaleArguments& scaling, unsigned vector, int step_channels) {
    int step = vector / kStepVectors % scaling.steps;
    const Segment* segment = scaling.segments;
    const auto taps = [&] { return segment->tap_rows * segment->tap_columns; };
    for (; step >= segment->channel_steps * taps(); ++segment) step -= segment->channel_steps * taps();
    first_ = step / taps() * step_channels;
    scales_ = scaling.scales[segment->source];
    channels_ = scales_ != nullptr ? scaling.channels[segment->source] : 0;
  }

  __device__ float at(int channel) const {
    return first_ + channel < channels_ ? scales_[first_ + channel] : 1;
  }

 private:
  const float* scales_;
  int first_;
  int channels_;
};

__global__ void __launch_bounds__(kBlockSize) scale_fp16(const __grid_constant__ ScaleArguments scaling) {
  launch_dependents();
  const unsigned vector = blockIdx.x * kBlockSize + threadIdx.x;
  float weights[kVectorChannels];
  load_vector<kVectorChannels>(
      reinterpret_cast<const __half*>(scaling.weights) + std::size_t{vector} * kVectorChannels, weights);
  const StepScales scales(scaling, vector, kStepChannels);

  await_inputs();
#pragma unroll
  for (int i = 0; i < kVectorChannels; ++i)
    weights[i] *= scales.at(vector / kHalfStepVectors % 2 * kVectorChannels + i);
  scaling.overflow.watch(DataType::Float16, weights);
  store_vector<kVectorChannels>(
      reinterpret_cast<__half*>(scaling.scaled) + std::size_t{vector} * kVectorChannels, weights);
}

/// The thread of a vector of high parts also takes its low parts. A word holds two channels, four apart.
__global__ void __launch_bounds__(kBlockSize) scale_bf16x3(const __grid_constant__ ScaleArguments scaling) {
  using Words = Vector<unsigned, kQuadChannels>;
  const auto vector = static_cast<unsigned>(begin_item());
  if (vector / kHalfStepVectors % 2 != 0) return;
  Words highs = reinterpret_cast<const Words*>(scaling.weights)[vector];
  Words lows = reinterpret_cast<const Words*>(scaling.weights)[vector + kHalfStepVectors];
  const StepScales scales(scaling, vector, kFp32StepChannels);
#pragma unroll
  for (int i = 0; i < kQuadChannels; ++i) {
    const float2 weights = Bf16Split::sum(highs.at[i], lows.at[i]);
    const Bf16Split parts(weights.x * scales.at(i), weights.y * scales.at(i + kQuadChannels));
    highs.at[i] = parts.high;
    lows.at[i] = parts.low;
  }
  store_words(reinterpret_cast<Words*>(scaling.scaled) + vector, highs);
  store_words(reinterpret_cast<Words*>(scaling.scaled) + vector + kHalfStepVectors, lows);
}

}  // namespace

void launch_weight_scaling(const ScaleArguments& arguments, const Stream& stream) {
  static_assert(kMaxTilesAcross * kStepVectors % kBlockSize == 0);
  launch_kernel(arguments.is_bf16x3 ? scale_bf16x3 : scale_fp16,
                one_thread_each(std::int64_t{arguments.output_tiles} * arguments.steps * kStepVectors),
                stream, arguments);
}

}  // namespace impasto::cuda
