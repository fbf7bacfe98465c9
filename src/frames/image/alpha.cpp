#include "frames/image/alpha.h"

namespace impasto {
namespace {

/// The bleeding radius in pixels. Pixels that are farther away hardly affect a restoration network's result.
constexpr std::int64_t kBleedRadius = 8;
/// A threshold below both the smallest non-zero 16-bit alpha and the weight of one pixel in the blur.
constexpr double kNearlyZero = 1e-3;

ImageValue box_blur(ImageBuilder& builder, ImageValue image) {
  using Integers = std::vector<std::int64_t>;
  for (const auto& [y, x] : {std::pair<std::int64_t, std::int64_t>{0, kBleedRadius}, {kBleedRadius, 0}}) {
    image = builder.apply("AveragePool", image, {},
                          {{"kernel_shape", Integers{2 * y + 1, 2 * x + 1}}, {"pads", Integers{y, x, y, x}}});
  }
  return image;
}

GraphValue is_positive(ImageBuilder& builder, const ImageValue& image) {
  return builder.node("Greater", {image, builder.number(kNearlyZero)});
}

}  // namespace

ImageValue bleed_colours(ImageBuilder& builder, const ImageValue& colour, const ImageValue& alpha) {
  const GraphValue visible = is_positive(builder, alpha);
  const ImageValue weight = {builder.cast(visible, DataType::Float32), 1, alpha.size};
  const ImageValue coverage = box_blur(builder, weight);
  const ImageValue sum = box_blur(builder, builder.apply("Mul", colour, {weight}));
  const ImageValue mean = builder.apply("Div", sum, {coverage});
  const GraphValue hidden = builder.node("Where", {is_positive(builder, coverage), mean, colour});
  return {builder.node("Where", {visible, colour, hidden}), colour.channels, colour.size};
}

ImageValue undo_colour_bleed(ImageBuilder& builder, const ImageValue& result, const ImageValue& change,
                             const ImageValue& alpha) {
  const ImageValue restored =
      builder.apply("Sub", result, {builder.resize(change, result.size, Interpolation::Linear)});
  return {builder.node("Where", {is_positive(builder, alpha), result, restored}), result.channels,
          result.size};
}

}  // namespace impasto
