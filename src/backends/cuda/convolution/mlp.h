// Both layers of a thin MLP in one kernel. Apart, each would be bound by memory, and the hidden layer is the
// larger part of their traffic. Here it stays in registers.
#pragma once

#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda {

/// For a convolution with a hidden layer.
bool fits_mlp(const Convolution& conv, const Gpu& gpu);
std::unique_ptr<CudaKernel> make_mlp(const Convolution& conv, const Gpu& gpu, const CompileContext& context);

namespace mlp {

/// Channels come in panels, of which the four lanes that share a pixel hold a vector each.
constexpr int kPanelChannels = 32;
constexpr int kMaxPanels = 2;  ///< Of the inputs, and of the outputs.
constexpr int kWarpPixels = 32;
/// The weights from one panel to another, as [pair of a lane's outputs, lane, input].
constexpr int kBlockBytes = kPanelChannels * kPanelChannels * 2;

constexpr int block_threads(int panels) { return panels == 1 ? 512 : 384; }

/// In both layers the inputs and the outputs are padded to `panels`. With a gate, each hidden panel is
/// computed from two: the activated one, and then the other.
struct Layer {
  const std::byte*
      weights;  ///< [output panel, input panel] of blocks, and then a float bias for each output.
  int weight_bytes;
  int bytes;
};

struct Arguments {
  VectorImage input;
  int input_channels;
  Deviation norm;
  Layer first;
  Layer second;
  int hidden_panels;
  bool is_gated;
  Links<float> activation;
  HalfStore store;  ///< Of one row of pixels in each image.

  SmallDivisor image_tiles;  ///< A tile is a warp's pixels.
  int first_tile;
  int end_tile;
  int reversed_from;  ///< If the tiles are taken last to first, the index of the last. Otherwise 0.
};

void launch(const Arguments& arguments, int panels, int blocks, int shared_limit, const Stream& stream);

}  // namespace mlp
}  // namespace impasto::cuda
