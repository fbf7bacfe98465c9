#include "backends/vulkan/kernels/conv_layer_norm.h"

#include "backends/gpu/folded_norm.h"
#include "backends/vulkan/kernels/conv_sources.h"
#include "backends/vulkan/kernels/conv_tiling.h"
#include "backends/vulkan/kernels/kernels.h"

namespace impasto::vulkan {
namespace {

void fold_layer_norm(ShaderKernel& kernel, const FusedLayerNorm& norm, const CompileContext& context,
                     ConvWeights& filter, std::vector<float>& bias) {
  const Program& program = context.program;
  const auto folded_bias = context.weights.get(filter, "folded bias" + folding_key(bias, norm, program), [&] {
    std::vector<float> folded = bias;
    std::vector<float> weights(filter.extents().inputs);
    for (int output = 0; norm.bias && output < std::ssize(folded); ++output) {
      filter.read(output, weights);
      fold_norm(norm, program, weights, folded[output]);
    }
    return folded;
  });
  kernel.keep_cached(folded_bias);
  bias = *folded_bias;
  filter = filter.with_mapped_taps(filter.extents().inputs, folding_key({}, norm, program),
                                   [norm, &program](std::span<const float> from, std::span<float> to) {
                                     float unused_bias = 0;
                                     std::ranges::copy(from, to.begin());
                                     fold_norm(norm, program, to, unused_bias);
                                   });
}

}  // namespace

bool fits_layer_norm(const Convolution& conv, Arithmetic arithmetic) {
  const ConvolutionSource& source = conv.sources[0];
  if (source.is_transformed() || source.upsample != 1) return false;
  if (fits_depthwise(conv)) return true;
  // Folding takes the mean off in the sums, which would lose the precision that float32 data has.
  return conv.is_pointwise() && conv.groups == 1 && source.view.type == DataType::Float16 &&
         (arithmetic == Arithmetic::Fp32 || is_native(source.view, arithmetic));
}

std::optional<View> lower_layer_norm(ShaderKernel& kernel, Convolution& conv, Arithmetic arithmetic,
                                     const CompileContext& context) {
  const FusedLayerNorm norm = conv.layer_norm.value();
  if (arithmetic != Arithmetic::Fp32 && !fits_depthwise(conv)) {
    fold_layer_norm(kernel, norm, context, conv.hidden ? conv.hidden->filter : conv.filter,
                    conv.hidden ? conv.hidden->bias : conv.bias);
    return std::nullopt;
  }
  ConvolutionSource& source = conv.sources[0];
  const Shape factors{source.view.shape[Batch], source.view.shape[Channel]};
  if (norm.gain) source.scale = broadcast(*norm.gain, factors);
  if (norm.bias) source.shift = broadcast(*norm.bias, factors);
  conv.layer_norm.reset();
  return add_pixel_factors(kernel, source.view, norm);
}

}  // namespace impasto::vulkan
