// The pass that splits the float32 sources of a convolution into halves. See split_halves.h.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// The low half of an input is stored times this, so that it is no nearer to underflow than the high one.
constexpr float kLowHalfGain = 2048;
/// The largest input and the largest weight are scaled to lie just above this power of two.
constexpr int kScaledExponent = 14;
constexpr int kMaxSplitBlocks = 1024;

struct SplitArguments {
  LoadArguments load;
  int first_octets[kMaxSources + 1];  ///< Of each source within a pixel, and then their end.
  SmallDivisor octets;                ///< Of a pixel.
  SmallDivisor columns;
  SmallDivisor rows;
  int count;            ///< Of all octets.
  std::byte* halves;    ///< [pixel, low or high, octet]
  float* maxima;        ///< Working memory: one for each block.
  float weight_factor;  ///< Undoes the scaling of the weights.
  float* sum_factor;    ///< Written: what undoes both scalings.
};

void launch_split(const SplitArguments& arguments, const Gpu& gpu, const Stream& stream);

}  // namespace impasto::cuda
