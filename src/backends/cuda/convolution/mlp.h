// Both layers of a narrow MLP fused in one kernel (a back-to-back GEMM). As separate kernels both would be
// memory-bound, and the hidden layer would be most of their traffic. Here it stays in registers.
#pragma once

#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {

/// Returns whether the fused kernel supports a convolution that has a hidden layer.
bool fits_mlp(const Convolution& conv, const Gpu& gpu);
std::unique_ptr<CudaKernel> make_mlp(const Convolution& conv, const Gpu& gpu, const CompileContext& context);

namespace mlp {

/// A panel is 32 channels, of which each of the four lanes that share a pixel holds one vector.
constexpr int kPanelChannels = 32;
constexpr int kMaxPanels = 2;  ///< The limit for the input channels, and for the output channels.
/// The limit for a bottleneck, whose hidden layer is one panel, so that the outer ones can stream past it.
constexpr int kMaxBottleneckPanels = 16;
constexpr int kWarpPixels = 32;
/// The size of a block of weights from one panel to another, which lies as
/// [pair of a lane's outputs, lane, input].
constexpr int kBlockBytes = kPanelChannels * kPanelChannels * 2;

constexpr int block_threads(int panels) { return panels == 1 ? 512 : panels <= kMaxPanels ? 384 : 512; }

/// The packed weights of one layer. The MLP's inputs and outputs are both padded to the same number of
/// panels. With a gate, each hidden panel is computed from two: the activated one, and then the other.
struct Layer {
  /// Blocks of weights as [output panel, input panel], and then a float bias for each output.
  const std::byte* weights;
  int weight_bytes;
  int bytes;
};

struct Arguments {
  VectorImage input;
  int input_channels;
  LayerNormRstd norm;
  Layer first;
  Layer second;
  int outer_panels;
  int hidden_panels;
  bool is_gated;
  DeviceBytecode<float> activation;
  Fp16EpilogueArguments store;  ///< The epilogue sees each image as one row of pixels.

  SmallDivisor image_tiles;  ///< The tiles in an image. A tile is one warp's pixels.
  int first_tile;
  int end_tile;
  int reversed_from;  ///< The index of the last tile if tiles run in reverse order, and otherwise 0.
};

void launch(const Arguments& arguments, int blocks, int shared_limit, const Stream& stream);

}  // namespace mlp
}  // namespace impasto::cuda
