// What a fused MLP adds to a convolution. See mlp.comp.
#pragma once

#include "backends/vulkan/kernels/conv_tiling.h"

namespace impasto::vulkan {

/// Whether the shader takes the layers' sizes and the source's layout. It needs cooperative matrices.
bool fits_mlp(const Convolution& conv);

ConvTiling choose_mlp_tiling(const Convolution& conv, const Gpu& gpu);

/// Returns the hidden layer's activation followed by the epilogue. Each reads its own results as input 0.
Expr joined_expressions(const Convolution& conv);

/// Uploads both layers' weights and the hidden layer's biases, and sets their addresses and the number of
/// steps.
void add_mlp_weights(ShaderKernel& kernel, const Convolution& conv, const ConvTiling& tiling,
                     WeightCache& cache, shader::Convolution& block);

}  // namespace impasto::vulkan
