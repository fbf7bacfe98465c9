// How `mma.sync` adds products up, and what that costs.
#pragma once

#include "backends/cuda/gpu.h"

namespace impasto::cuda {

enum class Accumulation : std::uint8_t {
  Floats,
  /// The products of two or three taps that lie one below the other are summed in fp16, and then added to the
  /// fp32 sums. Such a stretch has at most 48 terms, so its error does not grow with the layer's depth.
  TwoStage,
  /// Pixels and weights are float32, as two bfloat16 each, and three of the four products are summed. The
  /// tensor cores round towards zero, so they only sum a stretch, and the totals are kept outside.
  SplitFloats,
};

/// A first layer keeps to fp32, since a picture's level may be far above the edges that are left when its
/// terms cancel. So does training, where the terms of a gradient may be too small for fp16.
inline Accumulation accumulation_for(const Convolution& conv, const Gpu& gpu) {
  constexpr int kMinChannels = 16;
  const bool has_stretches = conv.rows.taps > conv.rows.stride && conv.rows.dilation == 1;
  const auto is_inner = [](const ConvolutionSource& source) {
    return source.view.shape[Channel] >= kMinChannels;
  };
  return gpu.sums_in_two_stages && has_stretches && !conv.computed &&
                 std::ranges::all_of(conv.sources, is_inner)
             ? Accumulation::TwoStage
             : Accumulation::Floats;
}

/// The cycles for which one `mma.sync` of 16 x 8 x 16 occupies its tensor core. Hopper's figure is measured,
/// and the others follow from NVIDIA's stated rates.
inline double mma_cycles(const Gpu& gpu, Accumulation accumulation) {
  if (gpu.capability == 90 || gpu.capability == 100) return 5.3;
  if (gpu.capability == 80) return 8;
  return gpu.is_geforce && accumulation != Accumulation::TwoStage ? 32 : 16;
}

}  // namespace impasto::cuda
