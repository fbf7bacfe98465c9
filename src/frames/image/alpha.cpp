#include "frames/image/alpha.h"

namespace impasto {
namespace {

/// In pixels. What lies farther off hardly shows in a restoring network's result.
constexpr std::int64_t kReach = 8;
/// Below the smallest alpha of 16 bits, and the smallest share of one pixel in the blur.
constexpr double kNearlyZero = 1e-3;

ImageValue box_blur(ImageBuilder& builder, ImageValue planes) {
  using Integers = std::vector<std::int64_t>;
  for (const auto& [y, x] : {std::pair<std::int64_t, std::int64_t>{0, kReach}, {kReach, 0}}) {
    planes =
        builder.apply("AveragePool", planes, {},
                      {{"kernel_shape", Integers{2 * y + 1, 2 * x + 1}}, {"pads", Integers{y, x, y, x}}});
  }
  return planes;
}

GraphValue is_positive(ImageBuilder& builder, const ImageValue& planes) {
  return builder.node("Greater", {planes, builder.number(kNearlyZero)});
}

}  // namespace

ImageValue spread_visible_colours(ImageBuilder& builder, const ImageValue& colour, const ImageValue& alpha) {
  const GraphValue visible = is_positive(builder, alpha);
  const ImageValue weight = {builder.cast(visible, DataType::Float32), 1, alpha.size};
  const ImageValue share = box_blur(builder, weight);
  const ImageValue sum = box_blur(builder, builder.apply("Mul", colour, {weight}));
  const ImageValue mean = builder.apply("Div", sum, {share});
  const GraphValue hidden = builder.node("Where", {is_positive(builder, share), mean, colour});
  return {builder.node("Where", {visible, colour, hidden}), colour.channels, colour.size};
}

ImageValue restore_hidden_colours(ImageBuilder& builder, const ImageValue& result, const ImageValue& change,
                                  const ImageValue& alpha) {
  const ImageValue restored =
      builder.apply("Sub", result, {builder.resize(change, result.size, Interpolation::Linear)});
  return {builder.node("Where", {is_positive(builder, alpha), result, restored}), result.channels,
          result.size};
}

}  // namespace impasto
