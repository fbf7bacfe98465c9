// Convolutions whose result is a few pixels: the bottleneck of a U-Net, or a layer on pooled channels.
//
// They are bound by reading the weights and by launch latency. So a thread block computes the whole feature
// map for eight output channels, which leaves no partial sums or moments for a second kernel to reduce.
#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"
#include "base/arithmetic.h"

namespace impasto::cuda {

/// The shape of one MMA is 16 pixels of one phase by 8 channels, over two planes.
constexpr int kTinyPixels = 16;
constexpr int kTinyChannels = 8;
constexpr int kTinyStepPlanes = 2;
constexpr int kTinyStepBytes = kTinyStepPlanes * kTinyChannels * kHalf8Bytes;  ///< The weights of one k-step.
constexpr int kTinyPhases = 4;
/// The k-steps whose weights a warp holds in registers.
constexpr int kTinyHeldSteps = 24;
/// Half8 vectors that are this far apart in shared memory lie in the same banks.
constexpr int kBankPeriod = 8;

constexpr int kTinyWarps = 16;
constexpr int kTinyThreads = 512;
/// Shared memory starts with the warps' partial sums, as [warp, pixel, channel]. The stash of weights and the
/// input follow.
constexpr int kTinyPartialSumBytes = kTinyWarps * kTinyPixels * kTinyChannels * sizeof(float);

/// The input's layout in shared memory, in half8 units: a pixel of zeros, and then [row, column, plane]. It
/// is padded so that the pixels under one tap, for eight adjacent results, lie in different banks.
struct TinyInput {
  int rows;
  int columns;
  int planes;
  bool is_strided;

  IMPASTO_PORTABLE int zeros() const { return round_up(planes, kBankPeriod) + kBankPeriod; }
  IMPASTO_PORTABLE int offset(int row, int column) const {
    return zeros() + (row * columns + column) * (zeros() - kBankPeriod + 1) + (is_strided ? row >> 1 : 0);
  }
};

/// The slice of K that one warp multiplies: some of the planes under one tap of one phase.
struct TapSlice {
  int first_weight;  ///< The half8 of the weight matrix for plane 0 and the phase's channel 0.
  short first_plane;
  short steps;
  std::uint16_t pixels[kTinyPixels];  ///< For each result, the offset of the input under the tap.
};

/// The grid is [eight channels, 1, image]. The eight channels are four pairs whose weights are adjacent in
/// memory.
struct TinyMapArguments {
  HaloSource sources[kMaxSources];
  short end_planes[kMaxSources];  ///< The end of each source's planes, counted through all sources.
  TinyInput input;
  int column_reciprocal;  ///< 65536 / `input.columns`, rounded up.

  const std::byte* weights;
  ColumnOrder weight_order;
  int plane_weight_bytes;  ///< The distance between the weights of consecutive planes.
  /// Each warp's shared memory for weights that its registers do not hold. It is 0 if they do not fit.
  int stash_bytes;
  TapSlice slices[kTinyWarps];
  int phase_warps;  ///< The number of consecutive warps that compute one phase.

  const float* bias;  ///< [phase, channel]
  int phase_columns;
  int phase_pixels;
  double inverse_pixels;  ///< One over the number of pixels in the result.
  EpilogueArguments store;
  NormRef norm;

  IMPASTO_PORTABLE int input_start() const { return kTinyPartialSumBytes + kTinyWarps * stash_bytes; }
  int shared_bytes() const {
    constexpr int kReadAheadBytes = kTinyStepPlanes * kHalf8Bytes;
    return input_start() + input.offset(input.rows, 0) * kHalf8Bytes + kReadAheadBytes;
  }
};

void launch_tiny_map(const TinyMapArguments& arguments, int images, int shared_limit, const Stream& stream);

bool is_tiny_map(const Convolution& conv);

/// Returns null unless the convolution `is_tiny_map` and fits shared memory.
std::unique_ptr<CudaKernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                      const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
