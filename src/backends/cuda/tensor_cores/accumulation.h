// The accumulation modes of `mma.sync`, and their cost.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

enum class Accumulation : std::uint8_t {
  Fp32,
  /// The MMAs of two or three vertically adjacent taps accumulate in fp16, and that partial sum is added to
  /// the fp32 accumulators. It spans a K of at most 48, so its error does not grow with the layer's K.
  TwoStage,
  /// Inputs and weights are fp32, split into two bf16 parts each, and three of the four products are
  /// accumulated. Tensor cores round towards zero, so they only form short partial sums, which are added up
  /// outside them.
  Bf16x3,
};

/// Chooses the accumulation for an fp16 convolution. A first layer keeps fp32 accumulators, since a picture's
/// mean level may be far above the edges that remain when its products cancel. So does training, where the
/// products in a gradient may underflow fp16.
inline Accumulation accumulation_for(const Convolution& conv, const Gpu& gpu) {
  constexpr int kMinChannels = 16;
  const bool has_bands = conv.rows.taps > conv.rows.stride && conv.rows.dilation == 1;
  const auto is_inner = [](const ConvolutionSource& source) {
    return source.view.shape[Channel] >= kMinChannels;
  };
  return gpu.accumulates_in_two_stages && has_bands && !conv.computed &&
                 std::ranges::all_of(conv.sources, is_inner)
             ? Accumulation::TwoStage
             : Accumulation::Fp32;
}

/// Returns the cycles for which one m16n8k16 `mma.sync` occupies its tensor core. Hopper's figure is
/// measured, and the others follow from NVIDIA's stated rates.
inline double mma_cycles(const Gpu& gpu, Accumulation accumulation) {
  if (gpu.capability == 90 || gpu.capability == 100) return 5.3;
  if (gpu.capability == 80) return 8;
  return gpu.is_geforce && accumulation != Accumulation::TwoStage ? 32 : 16;
}

}  // namespace impasto::cuda
