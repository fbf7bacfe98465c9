// What a fused MLP adds to a convolution. See mlp_layers.glsl.
#pragma once

#include "backends/vulkan/kernels/conv_tiling.h"

namespace impasto::vulkan {

/// Whether a shader takes the layers' sizes and the source's layout.
bool fits_mlp(const Convolution& conv, Arithmetic arithmetic);
/// Whether the MLP's outer layers are too wide for registers, so that it needs bottleneck.comp.
bool is_bottleneck(const Convolution& conv);

ConvTiling choose_mlp_tiling(const Convolution& conv, Arithmetic arithmetic, const Gpu& gpu);
Constants mlp_constants(const Convolution& conv, Arithmetic arithmetic, const Gpu& gpu);

/// Returns the hidden layer's activation followed by the epilogue. Each reads its own results as input 0.
Expr joined_expressions(const Convolution& conv);

/// Uploads both layers' weights and the hidden layer's biases, and sets their addresses and the number of
/// steps.
void add_mlp_weights(ShaderKernel& kernel, const Convolution& conv, const ConvTiling& tiling,
                     Arithmetic arithmetic, WeightCache& cache, shader::Convolution& block);

}  // namespace impasto::vulkan
