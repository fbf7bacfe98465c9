// The pass that splits the fp32 sources of a convolution into high and low fp16 parts. See fp16x3.h.
#pragma once

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// The low part of an input is stored times this factor, so that it is no closer to underflow than the high
/// part.
constexpr float kLowPartGain = 2048;
/// The maximum input and the maximum weight are scaled to lie just above two to this power.
constexpr int kScaledExponent = 14;
constexpr int kMaxSplitBlocks = 1024;

struct Fp16x3SplitArguments {
  LoadArguments load;
  /// Where each source starts in a pixel, followed by the end of the last one.
  int source_offsets[kMaxSources + 1];
  SmallDivisor half8s;  ///< The half8 vectors in the high or the low part of a pixel.
  SmallDivisor columns;
  SmallDivisor rows;
  int count;                 ///< The number of input vectors in all pixels.
  std::byte* fp16_parts;     ///< The result, as [pixel, low or high, half8].
  float* maxima;             ///< Scratch memory with one amax for each block.
  float weight_factor;       ///< The factor that undoes the scaling of the weights.
  float* accumulator_scale;  ///< Receives the factor that undoes both scalings.
};

void launch_fp16x3_split(const Fp16x3SplitArguments& arguments, const Gpu& gpu, const Stream& stream);

}  // namespace impasto::cuda
