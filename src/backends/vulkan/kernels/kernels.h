// Each function adds the passes of one primitive to a kernel.
#pragma once

#include "backends/vulkan/kernels/shader_kernel.h"

namespace impasto::vulkan {

struct ConvTiling;

void add_passes(ShaderKernel& kernel, const Elementwise& map);
void add_passes(ShaderKernel& kernel, const Pad& pad);
void add_passes(ShaderKernel& kernel, const Random& random);

void add_passes(ShaderKernel& kernel, const Gather& gather);
void add_passes(ShaderKernel& kernel, const Scatter& scatter);
void add_passes(ShaderKernel& kernel, const OneHot& hot);
void add_passes(ShaderKernel& kernel, const TopK& top);

void add_passes(ShaderKernel& kernel, const Reduce& reduce);
void add_passes(ShaderKernel& kernel, const InstanceNormStats& norm);
void add_passes(ShaderKernel& kernel, const LayerNorm& norm);
void add_passes(ShaderKernel& kernel, const Softmax& softmax);

void add_passes(ShaderKernel& kernel, const Pool& pool);
void add_passes(ShaderKernel& kernel, const Resample& resample);
void add_passes(ShaderKernel& kernel, const GridSample& sample);
void add_passes(ShaderKernel& kernel, const ConvBackwardWeights& wgrad);

void add_passes(ShaderKernel& kernel, const MatMul& matmul, Precision precision);
void add_passes(ShaderKernel& kernel, const Attention& attention, Precision precision);
void add_passes(ShaderKernel& kernel, const ChannelAttention& attention, Precision precision);
/// A benchmark may `choose` among the tilings, in place of the cost model.
using TilingChoice = std::function<ConvTiling(const std::vector<ConvTiling>&)>;
void add_passes(ShaderKernel& kernel, const Convolution& conv, const CompileContext& context,
                const TilingChoice& choose = {});

// These say whether the shaders can run a fused primitive.
bool fits_shader(const Elementwise& map);
bool fits_shader(const Attention& attention);
bool fits_shader(const ChannelAttention& attention);
bool fits_shader(const Convolution& conv, Arithmetic fastest);

/// Adds the pass that finds the scale and the shift which normalise each pixel of an image, and returns them
/// as float32 [batch, row, column, 2].
View add_pixel_factors(ShaderKernel& kernel, const View& image, const FusedLayerNorm& norm);
/// Adds the pass that merges `moments`, which are [batch, channel, part, 4], into the factors of an instance
/// norm.
void add_norm_factors(ShaderKernel& kernel, const View& moments, const NormScaleShift& factors);
shader::Moments moments_in(const Dispatch& dispatch, const View& moments);

}  // namespace impasto::vulkan
