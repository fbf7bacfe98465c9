// Convolutions whose result is a few pixels: the bottom of a U-Net, or a layer on pooled channels.
//
// Their time is that of reading the weights and of starting kernels. So a thread block takes the whole map
// for eight output channels, which leaves no sums or moments for a second kernel to join.
#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"
#include "base/arithmetic.h"

namespace impasto::cuda {

/// The shape of one product.
constexpr int kTinyPixels = 16;  ///< Of one phase.
constexpr int kTinyChannels = 8;
constexpr int kTinyStepPlanes = 2;
constexpr int kTinyStepBytes = kTinyStepPlanes * kTinyChannels * kOctetBytes;  ///< Of weights.
constexpr int kTinyPhases = 4;
/// Of a warp, whose weights its registers hold.
constexpr int kTinyHeldSteps = 24;
/// Octets that are this far apart in shared memory lie in the same banks.
constexpr int kBankOctets = 8;

constexpr int kTinyWarps = 16;
constexpr int kTinyThreads = 512;
/// Shared memory starts with the sums of each warp, as [warp, pixel, channel]. The stash and the input
/// follow.
constexpr int kTinySumBytes = kTinyWarps * kTinyPixels * kTinyChannels * sizeof(float);

/// The input in shared memory, in octets: a pixel of zeros, and then [row, column, plane]. It is so padded
/// that the pixels under one tap, for eight neighbouring results, lie in different banks.
struct TinyInput {
  int rows;
  int columns;
  int planes;
  bool is_strided;

  IMPASTO_PORTABLE int zeros() const { return round_up(planes, kBankOctets) + kBankOctets; }
  IMPASTO_PORTABLE int offset(int row, int column) const {
    return zeros() + (row * columns + column) * (zeros() - kBankOctets + 1) + (is_strided ? row >> 1 : 0);
  }
};

/// What one warp multiplies: some of the planes under one tap of one phase.
struct TapShare {
  int first_weight;  ///< The octet of the weight matrix for plane 0 and the phase's channel 0.
  short first_plane;
  short steps;
  std::uint16_t pixels[kTinyPixels];  ///< For each result, the offset of the input under the tap.
};

/// The grid is [eight channels, 1, image]. Those are four pairs, whose weights are neighbours.
struct TinyMapArguments {
  HaloSource sources[kMaxSources];
  short end_planes[kMaxSources];  ///< Counted through all sources.
  TinyInput input;
  int column_reciprocal;  ///< 65536 / `input.columns`, rounded up.

  const std::byte* weights;
  ColumnOrder weight_order;
  int plane_weight_bytes;  ///< From one plane to the next.
  int stash_bytes;  ///< For each warp: the weights that its registers do not hold. Zero if they do not fit.
  TapShare shares[kTinyWarps];
  int phase_warps;  ///< Neighbouring warps, whose sums are one phase's.

  const float* bias;  ///< [phase, channel]
  int phase_columns;
  int phase_pixels;
  double pixel_share;  ///< One over the pixels of the result.
  StoreArguments store;
  NormRef norm;

  IMPASTO_PORTABLE int input_start() const { return kTinySumBytes + kTinyWarps * stash_bytes; }
  int shared_bytes() const {
    constexpr int kReadAheadBytes = kTinyStepPlanes * kOctetBytes;
    return input_start() + input.offset(input.rows, 0) * kOctetBytes + kReadAheadBytes;
  }
};

void launch_tiny_map(const TinyMapArguments& arguments, int images, int shared_limit, const Stream& stream);

bool is_tiny_map(const Convolution& conv);

/// Null unless the convolution is of that kind, and fits the shared memory.
std::unique_ptr<CudaKernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                      const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
