#include "effects/filters.h"

#include <array>

namespace impasto::effects {

ImageValue find_edges(ImageBuilder& builder, const ImageValue& colour, const GraphValue& squared_threshold,
                      const GraphValue& edge_value) {
  const Size size = colour.size;
  const ImageValue padded = builder.pad(colour, 1, {size.width + 2, size.height + 2}, "edge");
  const auto cell = [&](int right, int up) { return builder.crop(padded, {1 + right, 1 - up}, size); };
  const auto squared_step = [&](int right) {
    const ImageValue step =
        builder.affine(builder.apply("Sub", cell(right, 1), {cell(1 - right, 0)}), kEdgeUnit / kWhite);
    return builder.apply("Mul", step, {step});
  };
  const ImageValue squares = builder.apply("Add", squared_step(0), {squared_step(1)});
  const ImageValue sum =
      squares.channels == 1 ? builder.affine(squares, 3) : builder.mix(squares, std::array{1.0, 1.0, 1.0});
  return builder.apply("Where", builder.apply("Less", sum, {squared_threshold}),
                       {builder.number(kWhite), edge_value});
}

ImageValue apply_feedback(ImageBuilder& builder, const ImageValue& output, const GraphValue& rate,
                          const ImageValue& noise) {
  constexpr double kGrey = kWhite / 2;
  constexpr double kLimit = 100;  // This bounds a feedback loop that diverges.
  const ImageValue next =
      builder.apply("Add", builder.apply("Mul", builder.affine(output, 1 / kGrey, -1), {rate}), {noise});
  return builder.affine(builder.clamp(next, -kLimit, kLimit), kGrey, kGrey);
}

ImageValue static_mask(ImageBuilder& builder, const ImageValue& now, const ImageValue& before) {
  using Numbers = std::vector<std::int64_t>;
  constexpr double kNoiseAmplitude = 10;
  constexpr double kMaxChange = 16;  // This is in units of `kNoiseAmplitude`.
  const ImageValue change = builder.clamp(
      builder.affine(builder.apply("Sub", now, {before}), 1 / kNoiseAmplitude), -kMaxChange, kMaxChange);
  const ImageValue squares =
      builder.mix(builder.apply("Mul", change, {change}), std::array{1 / 3.0, 1 / 3.0, 1 / 3.0});
  const ImageValue nearby{builder.node("AveragePool", {squares},
                                       {{"kernel_shape", Numbers{5, 5}}, {"pads", Numbers{2, 2, 2, 2}}}),
                          1, now.size};
  return builder.apply("Exp", builder.apply("Neg", nearby));
}

ImageValue crossfade(ImageBuilder& builder, const ImageValue& from, const ImageValue& to,
                     const GraphValue& weight) {
  const ImageValue step = builder.apply("Mul", builder.apply("Sub", to, {from}), {weight});
  return {builder.node("Add", {step, from}), std::max(from.channels, to.channels), from.size};
}

}  // namespace impasto::effects
