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

/// Pixels that are split into fp16 parts. The high parts run up from the middle of each pixel and the low
/// ones down, in half8 vectors, so those of the first sources are contiguous however many follow.
struct SplitPixels {
  std::byte* parts = nullptr;
  int channels = 0;  ///< The room in a pixel for each kind of part.
};

/// Where a GEMM's epilogue leaves its result for the next layer, split without scaling.
struct SplitResult {
  SplitResult() = default;
  SplitResult(const Dispatch& dispatch, const Convolution& conv);

  SplitPixels pixels;  ///< Its parts are null without a `ResultCache`.
  int first_channel = 0;
  float* maximum = nullptr;  ///< The amax of the result, which starts as zero.
};

/// The last input vectors of all pixels.
struct SplitRange {
  int first;
  SmallDivisor half8s;  ///< The number of vectors in one pixel.
  int count;            ///< Their number in all pixels.
};

struct Fp16x3SplitArguments {
  LoadArguments load;
  /// Where each source starts in a pixel, followed by the end of the last one.
  int source_offsets[kMaxSources + 1];
  SplitRange all;
  SplitRange fresh;  ///< The sources that no earlier layer has split.
  SmallDivisor columns;
  SmallDivisor rows;
  SplitPixels pixels;
  const float* ready_maximum;  ///< The amax of the sources that are not fresh, or null if there are none.
  float* maximum;              ///< Receives the amax of all sources, unless it is null.
  float* maxima;               ///< Scratch memory with one amax for each block.
  /// The amax of the fresh source if the layer that computed it has split it, and else null.
  const float* fresh_maximum;
  float* result_maximum;     ///< The `SplitResult::maximum` to reset, or null.
  float weight_factor;       ///< The factor that undoes the scaling of the weights.
  float* accumulator_scale;  ///< Receives the factor that undoes both scalings.
};

void launch_fp16x3_split(const Fp16x3SplitArguments& arguments, const Gpu& gpu, const Stream& stream);

}  // namespace impasto::cuda
