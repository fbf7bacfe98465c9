#include "frames/stages/model_outputs.h"

#include <algorithm>
#include <numeric>

#include "frames/image/lab.h"

namespace impasto {
namespace {

/// The colours of the PASCAL VOC classes: a number's bits are dealt out to the channels, the highest first.
std::vector<double> class_palette(std::int64_t classes) {
  std::vector<double> palette(3 * classes);
  for (std::int64_t index = 0; index < classes; ++index) {
    for (int bit = 0; bit < 24; ++bit) palette[3 * index + bit % 3] += (index >> bit & 1) * (128 >> bit / 3);
  }
  return palette;
}

/// The number of the channel with the highest score.
ImageValue best_class(ImageBuilder& builder, const ImageValue& scores) {
  const auto highest = [&](const GraphValue& value) {
    return builder.node("ReduceMax", {value, builder.integers({1})});
  };
  std::vector<double> numbers(scores.channels);
  std::iota(numbers.begin(), numbers.end(), 0);
  const GraphValue is_best = builder.node("Equal", {scores, highest(scores)});
  return {highest(builder.node(
              "Where", {is_best, builder.floats({1, scores.channels, 1, 1}, numbers), builder.number(0)})),
          1, scores.size};
}

ImageValue paint_classes(ImageBuilder& builder, const ImageValue& numbers, std::int64_t channels) {
  const std::int64_t classes = std::max<std::int64_t>(channels, 256);
  const GraphValue indices =
      builder.node("Squeeze", {builder.cast(numbers, DataType::Int32), builder.integers({0, 1})});
  const GraphValue colours =
      builder.node("Gather", {builder.floats({classes, 3}, class_palette(classes)), indices});
  return builder.from_port(colours,
                           plane_port(DataType::Float32, {numbers.size.height, numbers.size.width, 3}));
}

/// To 0..1, unless it lies there already.
ImageValue stretched(ImageBuilder& builder, const ImageValue& mask, const GraphValue& lowest,
                     const GraphValue& highest) {
  constexpr double kMinSpan = 1e-6;
  const GraphValue is_outside =
      builder.node("Or", {builder.node("Less", {lowest, builder.number(-kMaskSlack)}),
                          builder.node("Greater", {highest, builder.number(1 + kMaskSlack)})});
  const GraphValue span =
      builder.node("Max", {builder.node("Sub", {highest, lowest}), builder.number(kMinSpan)});
  const ImageValue lowered =
      builder.apply("Sub", mask, {builder.node("Where", {is_outside, lowest, builder.number(0)})});
  return builder.apply("Div", lowered, {builder.node("Where", {is_outside, span, builder.number(1)})});
}

}  // namespace

ColourAlpha result_picture(ImageBuilder& builder, const ImageValue& result, const ModelSignature& signature,
                           const FrameOptions& options, const std::optional<Extremes>& scale) {
  const auto channel = [&](std::int64_t index) { return builder.channels(result, index, 1); };
  const auto levels = [&](const ImageValue& planes) {
    return builder.affine(planes, signature.output_values.encoding(planes.channels).inverse());
  };
  switch (signature.output_kind) {
    case OutputKind::Colour: break;
    case OutputKind::Luma:
    case OutputKind::Mask: return {levels(result)};
    case OutputKind::LabChroma: {
      const auto [low, high] = signature.output_values.range;
      const double gain = 2 * kLargestChroma / (high - low);
      return {builder.affine(result, gain, -gain * (low + high) / 2)};
    }
    case OutputKind::Depth: return {levels(stretched(builder, result, scale->lowest, scale->highest))};
    case OutputKind::Logits: return {levels(builder.apply("Sigmoid", result))};
    case OutputKind::Probabilities: return {levels(channel(1))};
    case OutputKind::TwoScores:
      return {levels(builder.apply("Sigmoid", builder.apply("Sub", channel(1), {channel(0)})))};
    case OutputKind::ClassScores:
      return {paint_classes(builder, best_class(builder, result), result.channels)};
    case OutputKind::ClassIndex: return {paint_classes(builder, result, result.channels)};
  }
  ColourAlpha picture{levels(builder.channels(result, 0, 3))};
  if (options.bgr.value_or(false)) picture.colour = builder.reverse_channels(picture.colour);
  if (signature.gives_alpha())
    picture.alpha =
        builder.affine(channel(3), Convention{signature.output_values.range}.encoding(1).inverse());
  return picture;
}

Extremes steadied(ImageBuilder& builder, const Extremes& last, const Extremes& frame,
                  const GraphValue& mean) {
  // These are the shares of the way that one frame moves an end. What lies outside the scale is clipped, so
  // the scale widens within a second of video, and narrows over several.
  constexpr double kWidening = 1.0 / 16;
  constexpr double kNarrowing = 1.0 / 64;
  const GraphValue goes_on = builder.node(
      "And", {builder.node("Greater", {mean, last.lowest}), builder.node("Less", {mean, last.highest})});
  const auto moved = [&](const GraphValue& from, const GraphValue& to, const char* widens) {
    const GraphValue share = builder.node(
        "Where", {builder.node(widens, {to, from}), builder.number(kWidening), builder.number(kNarrowing)});
    const GraphValue step = builder.node("Mul", {builder.node("Sub", {to, from}), share});
    return builder.node("Where", {goes_on, builder.node("Add", {from, step}), to});
  };
  return {moved(last.lowest, frame.lowest, "Less"), moved(last.highest, frame.highest, "Greater")};
}

}  // namespace impasto
