// What a fused MLP adds to a convolution. See mlp.comp.
#pragma once

#include "backends/vulkan/kernels/conv_tiling.h"

namespace impasto::vulkan {

/// Whether the shader takes the layers' sizes and the source's layout. It needs cooperative matrices.
bool fits_mlp(const Convolution& conv);

ConvTiling choose_mlp_tiling(const Convolution& conv, const Gpu& gpu);

/// Returns the hidden layer's activation followed by the epilogue. Each reads its own results as input 0.
Expr joined_expressions(const Convolution& conv);

struct MlpWeights {
  MlpWeights(const Convolution& conv, const ConvTiling& tiling, const MatrixShape& matrix);

  int steps;
  // These are the bytes at which the second layer's weights and the hidden layer's biases start. The hidden
  // layer's weights come first.
  std::size_t weights_offset;
  std::size_t bias_offset;
  std::vector<std::byte> bytes;
};

}  // namespace impasto::vulkan
