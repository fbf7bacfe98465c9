// Convolutions whose result is a few pixels: the bottom of a U-Net, or a layer on pooled channels.
//
// Their time is that of reading the weights and of starting kernels. So a thread block takes the whole map
// for eight output channels, which leaves no sums or moments for a second kernel to join.
#pragma once

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/cuda/tensor_cores/weight_matrix.h"

namespace impasto::cuda {

/// The shape of one product.
constexpr int kTinyPixels = 16;  ///< Of one phase.
constexpr int kTinyChannels = 8;
/// One plane for each lane of a quad.
constexpr int kTinyStepPlanes = 4;

constexpr int kTinyWarps = 16;
constexpr int kTinyThreads = 512;
/// Shared memory starts with the sums of each warp, as [warp, pixel, channel]. The input follows.
constexpr int kTinySumBytes = kTinyWarps * kTinyPixels * kTinyChannels * sizeof(float);

/// What one warp multiplies: some of the planes under one tap of one phase.
struct TapShare {
  int first_weight;  ///< The octet of the weight matrix for plane 0 and the phase's channel 0.
  short first_plane;
  short end_plane;
  /// The input pixel under the tap, for each pixel of the result. One past the last is all zeros.
  std::uint8_t pixels[kTinyPixels];
};

/// The grid is [eight channels, 1, image].
struct TinyMapArguments {
  HaloSource sources[kMaxSources];
  short end_planes[kMaxSources];  ///< Counted through all sources.
  int planes;
  int input_pixels;
  int column_reciprocal;  ///< 65536 / the input's columns, rounded up.
  int pixel_bytes;        ///< In shared memory.

  const std::byte* weights;
  int plane_weight_bytes;  ///< From one plane to the next.
  TapShare shares[kTinyWarps];
  int phase_warps;  ///< Neighbouring warps, whose sums are one phase's.

  const float* bias;  ///< [phase, channel]
  int phase_columns;
  StoreArguments store;
  NormRef norm;

  int shared_bytes() const { return kTinySumBytes + (input_pixels + 1) * pixel_bytes; }
};

void launch_tiny_map(const TinyMapArguments& arguments, int images, int shared_limit, const Stream& stream);

/// Null unless the convolution is of that kind.
std::unique_ptr<Kernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                  const Gpu& gpu, const CompileContext& context);

}  // namespace impasto::cuda
