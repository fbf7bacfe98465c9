#include "backends/cuda/tensor_cores/canonicalize.h"

#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {
namespace {

/// Makes two adjacent outputs the two phases of an axis with twice the stride.
std::vector<ConvWeights::TapSums> pair_outputs(PolyphaseAxis& window) {
  ConvWeights::TapSums same_taps;
  for (int tap = 0; tap < window.taps; ++tap) same_taps.push_back({tap});
  window.origins.push_back(window.origins[0] + window.stride);
  window.stride *= 2;
  return {same_taps, same_taps};
}

/// The kernel's N is at least 16. A last layer's three channels fill that by computing 2x2 pixels as phases.
void widen_few_outputs(Convolution& conv) {
  const auto overlaps = [](const PolyphaseAxis& window) {
    return window.taps >= 3 && window.stride == 1 && window.dilation == 1;
  };
  if (conv.output_channels() > 4 || conv.phases() > 1 || conv.groups > 1) return;
  if (!overlaps(conv.rows) || !overlaps(conv.columns)) return;
  conv.filter = conv.filter.phased(pair_outputs(conv.rows), pair_outputs(conv.columns));
  const std::vector<float> bias = conv.bias;
  for (int phase = 1; phase < conv.phases(); ++phase)
    conv.bias.insert(conv.bias.end(), bias.begin(), bias.end());
}

/// Reshapes a row of pixels into an image that is one tile wide. If they do not fill whole rows, each column
/// is a run of pixels that overlaps the next, and the few in the overlap are computed and stored twice.
View one_tile_wide(View line) {
  const std::int64_t pixels = line.shape[Column];
  const std::int64_t stride = line.strides[Column];
  const std::int64_t spacing = pixels / kTileWidth;
  const bool is_whole = pixels % kTileWidth == 0;
  line.shape[Row] = pixels - (kTileWidth - 1) * spacing;
  line.shape[Column] = kTileWidth;
  line.strides[Row] = is_whole ? kTileWidth * stride : stride;
  line.strides[Column] = is_whole ? stride : spacing * stride;
  return line;
}

/// Makes a pointwise convolution one tile wide, which is allowed because its pixels are independent.
void fold_pointwise(Convolution& conv) {
  const Shape shape = conv.output.shape;
  const std::int64_t pixels = shape[Row] * shape[Column];
  const bool may_overlap =
      !conv.norm && pixels > kTileWidth && std::min(shape[Row], shape[Column]) < kTileWidth;
  if (!conv.is_pointwise() || conv.max_pool || (pixels % kTileWidth != 0 && !may_overlap)) return;

  const auto fold = [&](View& view) {
    if (view.shape[Row] != shape[Row] || view.shape[Column] != shape[Column]) return false;
    const std::optional<View> line = reshaped(view, {view.shape[Batch], 1, pixels, view.shape[Channel]});
    if (line) view = one_tile_wide(*line);
    return line.has_value();
  };
  const auto fold_image = [&](Upsampled& image) { return image.upsample == 1 && fold(image.view); };
  Convolution folded = conv;
  if (fold(folded.output) && std::ranges::all_of(folded.sources, fold_image) &&
      std::ranges::all_of(folded.operands, fold_image)) {
    conv = std::move(folded);
  }
}

}  // namespace

Convolution canonicalize_for_tiles(Convolution conv) {
  widen_few_outputs(conv);
  fold_pointwise(conv);
  return conv;
}

}  // namespace impasto::cuda
