#include "backends/vulkan/kernels/conv_sources.h"

#include <algorithm>

namespace impasto::vulkan {
namespace {

int channels_of(const ConvolutionSource& source) { return narrow(source.view.shape[Channel]); }

ConvolutionSource add_packing(ShaderKernel& kernel, std::vector<ConvolutionSource> sources,
                              Arithmetic arithmetic) {
  std::vector<int> codes;
  int channels = 0;
  for (const ConvolutionSource& source : sources) {
    codes.push_back(access_along(source.view, Channel) | channels_of(source) << 8 | channels << 16);
    channels += channels_of(source);
  }
  const int vectors = divide_up(channels, vector_elements(arithmetic));
  ConvolutionSource packed{kernel.add_scratch(
      operand_type(arithmetic), {sources[0].view.shape[Batch], sources[0].rows(), sources[0].columns(),
                                 vectors * vector_elements(arithmetic)})};
  packed.view.shape[Channel] = channels;
  const View result = packed.view;
  const std::int64_t pixels = result.count() / channels;
  Specialization specialization{
      arithmetic == Arithmetic::Fp32 ? "pack_sources" : "pack_sources_float16",
      {{"kSourceCount", std::ssize(sources)}, {"kVectors", vectors}, {"kSource0", codes}}};
  kernel.add_pass(specialization.with(prologue_constants(sources)), groups_for(pixels),
                  [=](const Dispatch& dispatch) {
                    shader::PackSources block{.result = address_in(dispatch, result),
                                              .columns = divisor(result.shape[Column]),
                                              .rows = divisor(result.shape[Row]),
                                              .pixels = narrow(pixels)};
                    for (std::size_t i = 0; i < sources.size(); ++i)
                      bind(block.sources[i], sources[i], dispatch);
                    return block;
                  });
  return packed;
}

}  // namespace

bool is_native(const View& source, Arithmetic arithmetic, std::int64_t granule) {
  return source.type == operand_type(arithmetic) &&
         row_alignment(source, Channel, granule) >= vector_elements(arithmetic);
}

bool has_factors(std::span<const ConvolutionSource> sources) {
  return std::ranges::any_of(sources,
                             [](const ConvolutionSource& source) { return source.scale || source.shift; });
}

Constants prologue_constants(std::span<const ConvolutionSource> sources, std::int64_t granule) {
  const auto has_quads = [&](const std::optional<View>& view) {
    return !view || row_alignment(*view, 1, granule) >= 4;
  };
  const bool all_have_quads = std::ranges::all_of(sources, has_quads, &ConvolutionSource::scale) &&
                              std::ranges::all_of(sources, has_quads, &ConvolutionSource::shift);
  return {
      {"kFactorAccess", (all_have_quads ? shader::kQuads : shader::kStrided) + code_of(DataType::Float32)},
      {"kHasFactors", has_factors(sources)},
      {"kHasSlope", std::ranges::any_of(sources, [](const ConvolutionSource& source) {
         return source.negative_slope != 1;
       })}};
}

void bind(shader::Source& bound, const ConvolutionSource& source, const Dispatch& dispatch) {
  const auto factors = [&](const std::optional<View>& view) {
    return view ? shader::Factors{address_in(dispatch, *view), narrow(view->strides[0]),
                                  narrow(view->strides[1])}
                : shader::Factors{};
  };
  bound.image = image(dispatch, source.view, source.upsample);
  bound.scale = factors(source.scale);
  bound.shift = factors(source.shift);
  bound.negative_slope = source.negative_slope;
}

std::vector<ConvolutionSource> pack_thin_sources(ShaderKernel& kernel, const Convolution& conv,
                                                 Arithmetic arithmetic) {
  const bool reads_once = conv.rows.taps * conv.columns.taps == 1;
  if (conv.groups > 1 || conv.layer_norm || reads_once) return conv.sources;
  std::vector<ConvolutionSource> result;
  for (auto first = conv.sources.begin(); first != conv.sources.end();) {
    int channels = 0;
    const auto end = std::find_if(first, conv.sources.end(), [&](const ConvolutionSource& source) {
      channels += channels_of(source);
      return channels_of(source) >= shader::kMaxThinChannels || channels > shader::kMaxPackedChannels;
    });
    if (std::all_of(first, end,
                    [&](const ConvolutionSource& source) { return is_native(source.view, arithmetic); })) {
      result.push_back(*first++);
    } else {
      result.push_back(add_packing(kernel, {std::exchange(first, end), end}, arithmetic));
    }
  }
  return result;
}

}  // namespace impasto::vulkan
