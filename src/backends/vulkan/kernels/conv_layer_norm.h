// A layer norm in a convolution's prologue.
#pragma once

#include "backends/vulkan/kernels/shader_kernel.h"

namespace impasto::vulkan {

bool fits_layer_norm(const Convolution& conv, Arithmetic arithmetic);

/// Rewrites `conv` for its shader. A GEMM that loads the source as it is has the norm folded into its
/// weights, and finds the standard deviations itself. Any other layer loses its `layer_norm`, and gets gamma
/// and beta as its source's scale and shift; the result is then the factors of `add_pixel_factors`, which it
/// must apply first.
std::optional<View> lower_layer_norm(ShaderKernel& kernel, Convolution& conv, Arithmetic arithmetic,
                                     const CompileContext& context);

}  // namespace impasto::vulkan
