// Rewrites a convolution of a nearest-upsampled image as a polyphase (sub-pixel) convolution of the small
// image.

#include <algorithm>

#include "passes/fusion/fusion.h"

namespace impasto {
namespace {

/// Turns a window over an image upsampled by `factor` into phases over the image itself. Taps that fall on
/// the same low-resolution pixel are summed.
std::vector<ConvWeights::TapSums> split_into_phases(PolyphaseAxis& window, int factor) {
  const int origin = window.origins[0];
  std::vector<ConvWeights::TapSums> phases(factor);
  window.origins.resize(factor);
  std::size_t taps = 0;
  for (int phase = 0; phase < factor; ++phase) {
    window.origins[phase] = divide_down(origin + phase, factor);
    for (int tap = 0; tap < window.taps; ++tap) {
      phases[phase].resize(divide_down(origin + phase + tap, factor) - window.origins[phase] + 1);
      phases[phase].back().push_back(tap);
    }
    taps = std::max(taps, phases[phase].size());
  }
  for (ConvWeights::TapSums& sums : phases) sums.resize(taps);
  window.taps = static_cast<int>(taps);
  return phases;
}

bool has_phase_form(const Convolution& conv) {
  const ConvolutionSource& first = conv.sources[0];
  const auto is_plain = [](const PolyphaseAxis& window) {
    return window.stride == 1 && window.dilation == 1;
  };
  const auto is_like_first = [&](const ConvolutionSource& source) {
    return source.upsample == first.upsample;
  };
  if (first.upsample == 1 || !std::ranges::all_of(conv.sources, is_like_first)) return false;
  if (conv.computed || conv.phases() > 1 || conv.max_pool || !is_plain(conv.rows) || !is_plain(conv.columns))
    return false;
  // Reflection equals a border mode of the small image only while it stays within the repeated edge pixel.
  return conv.border != Border::Reflect ||
         (overhang(conv.rows, first.rows(), conv.result_rows()) < first.upsample &&
          overhang(conv.columns, first.columns(), conv.result_columns()) < first.upsample);
}

Convolution in_phase_form(Convolution conv) {
  const int factor = conv.sources[0].upsample;
  for (ConvolutionSource& source : conv.sources) source.upsample = 1;
  if (conv.border == Border::Reflect) conv.border = Border::Edge;
  const std::vector<ConvWeights::TapSums> rows = split_into_phases(conv.rows, factor);
  const std::vector<ConvWeights::TapSums> columns = split_into_phases(conv.columns, factor);
  conv.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
    filter = filter.phased(rows, columns);
    const std::vector<float> once = bias;
    for (int phase = 1; phase < conv.phases(); ++phase) bias.insert(bias.end(), once.begin(), once.end());
  });
  return conv;
}

}  // namespace

void fold_upsampling_into_phases(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* conv = rewriter.get<Convolution>(step);
    if (conv == nullptr || !has_phase_form(*conv) || !rewriter.prefers_phases(*conv)) continue;
    Convolution phased = in_phase_form(*conv);
    if (rewriter.accepts(phased)) rewriter.replace(step, std::move(phased));
  }
}

}  // namespace impasto
