#include "frames/stages/model_outputs.h"

#include <algorithm>
#include <numeric>

#include "frames/image/lab.h"

namespace impasto {
namespace {

/// Returns the PASCAL VOC palette. The bits of a class index are distributed over R, G and B in turn, from
/// each channel's most significant bit down.
std::vector<double> class_palette(std::int64_t classes) {
  std::vector<double> palette(3 * classes);
  for (std::int64_t index = 0; index < classes; ++index) {
    for (int bit = 0; bit < 24; ++bit) palette[3 * index + bit % 3] += (index >> bit & 1) * (128 >> bit / 3);
  }
  return palette;
}

/// Returns the argmax over the channels. Ties go to the highest index.
ImageValue argmax_channels(ImageBuilder& builder, const ImageValue& scores) {
  const auto reduce_max = [&](const GraphValue& value) {
    return builder.node("ReduceMax", {value, builder.integers({1})});
  };
  std::vector<double> numbers(scores.channels);
  std::iota(numbers.begin(), numbers.end(), 0);
  const GraphValue is_best = builder.node("Equal", {scores, reduce_max(scores)});
  return {reduce_max(builder.node(
              "Where", {is_best, builder.floats({1, scores.channels, 1, 1}, numbers), builder.number(0)})),
          1, scores.size};
}

ImageValue apply_palette(ImageBuilder& builder, const ImageValue& numbers, std::int64_t channels) {
  const std::int64_t classes = std::max<std::int64_t>(channels, 256);
  const GraphValue indices =
      builder.node("Squeeze", {builder.cast(numbers, DataType::Int32), builder.integers({0, 1})});
  const GraphValue colours =
      builder.node("Gather", {builder.floats({classes, 3}, class_palette(classes)), indices});
  return builder.from_port(colours,
                           plane_port(DataType::Float32, {numbers.size.height, numbers.size.width, 3}));
}

/// Min-max normalises a map to 0..1, unless it already lies in that range to within `kMaskSlack`.
ImageValue min_max_normalize(ImageBuilder& builder, const ImageValue& mask, const GraphValue& min,
                             const GraphValue& max) {
  constexpr double kMinSpan = 1e-6;
  const GraphValue is_outside =
      builder.node("Or", {builder.node("Less", {min, builder.number(-kMaskSlack)}),
                          builder.node("Greater", {max, builder.number(1 + kMaskSlack)})});
  const GraphValue span = builder.node("Max", {builder.node("Sub", {max, min}), builder.number(kMinSpan)});
  const ImageValue lowered =
      builder.apply("Sub", mask, {builder.node("Where", {is_outside, min, builder.number(0)})});
  return builder.apply("Div", lowered, {builder.node("Where", {is_outside, span, builder.number(1)})});
}

}  // namespace

ColourAlpha decode_output(ImageBuilder& builder, const ImageValue& result, const ModelSignature& signature,
                          const FrameOptions& options, const std::optional<MinMax>& depth_range) {
  const auto channel = [&](std::int64_t index) { return builder.channels(result, index, 1); };
  const auto denormalize = [&](const ImageValue& image) {
    return builder.affine(image, signature.output_normalization.encoding(image.channels).inverse());
  };
  switch (signature.output_kind) {
    case OutputKind::Colour: break;
    case OutputKind::Luma:
    case OutputKind::Mask: return {denormalize(result)};
    case OutputKind::LabChroma: {
      const auto [low, high] = signature.output_normalization.range;
      const double gain = 2 * kMaxChroma / (high - low);
      return {builder.affine(result, gain, -gain * (low + high) / 2)};
    }
    case OutputKind::Depth:
      return {denormalize(min_max_normalize(builder, result, depth_range->min, depth_range->max))};
    case OutputKind::Logits: return {denormalize(builder.apply("Sigmoid", result))};
    case OutputKind::Probabilities: return {denormalize(channel(1))};
    case OutputKind::TwoScores:
      return {denormalize(builder.apply("Sigmoid", builder.apply("Sub", channel(1), {channel(0)})))};
    case OutputKind::ClassScores:
      return {apply_palette(builder, argmax_channels(builder, result), result.channels)};
    case OutputKind::ClassIndex: return {apply_palette(builder, result, result.channels)};
  }
  ColourAlpha picture{denormalize(builder.channels(result, 0, 3))};
  if (options.bgr.value_or(false)) picture.colour = builder.reverse_channels(picture.colour);
  if (signature.gives_alpha())
    picture.alpha =
        builder.affine(channel(3), Normalization{signature.output_normalization.range}.encoding(1).inverse());
  return picture;
}

MinMax smoothed_range(ImageBuilder& builder, const MinMax& last, const MinMax& frame,
                      const GraphValue& mean) {
  // These are the fractions of the distance that one frame moves an end of the range. Values outside the
  // range are clipped, so it widens within a second of video, but narrows over several.
  constexpr double kWidening = 1.0 / 16;
  constexpr double kNarrowing = 1.0 / 64;
  const GraphValue is_same_scene = builder.node(
      "And", {builder.node("Greater", {mean, last.min}), builder.node("Less", {mean, last.max})});
  const auto moved = [&](const GraphValue& from, const GraphValue& to, const char* widens) {
    const GraphValue rate = builder.node(
        "Where", {builder.node(widens, {to, from}), builder.number(kWidening), builder.number(kNarrowing)});
    const GraphValue step = builder.node("Mul", {builder.node("Sub", {to, from}), rate});
    return builder.node("Where", {is_same_scene, builder.node("Add", {from, step}), to});
  };
  return {moved(last.min, frame.min, "Less"), moved(last.max, frame.max, "Greater")};
}

}  // namespace impasto
