// How a convolution's sources reach its shaders.
#pragma once

#include "backends/vulkan/kernels/block_shape.h"

namespace impasto::vulkan {

/// Returns whether a view holds aligned vectors of the GEMM's operands, which need no conversion.
bool is_native(const View& source, Arithmetic arithmetic, std::int64_t granule = 0);

/// Returns whether any source has a scale or a shift.
bool has_factors(std::span<const ConvolutionSource> sources);

/// Returns the constants of prologue.glsl that serve all sources.
Constants prologue_constants(std::span<const ConvolutionSource> sources, std::int64_t granule = 0);

/// Sets the addresses and strides of a source's image and factors.
void bind(shader::Source& bound, const ConvolutionSource& source, const Dispatch& dispatch);

/// Adds passes that join neighbouring thin sources, such as a picture's planes, into native scratch memory,
/// and returns the sources that then remain. A GEMM would gather those value by value for each window, and
/// pad each to a vector.
std::vector<ConvolutionSource> pack_thin_sources(ShaderKernel& kernel, const Convolution& conv,
                                                 Arithmetic arithmetic);

}  // namespace impasto::vulkan
