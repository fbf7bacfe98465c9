#include "frames/results.h"

#include <algorithm>
#include <numeric>

#include "frames/lab.h"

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
Planes best_class(GraphWriter& writer, const Planes& scores) {
  const auto highest = [&](const std::string& value) {
    return writer.node("ReduceMax", {value, writer.integers({1})});
  };
  std::vector<double> numbers(scores.channels);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::string is_best = writer.node("Equal", {scores.name, highest(scores.name)});
  return {highest(writer.node(
              "Where", {is_best, writer.floats({1, scores.channels, 1, 1}, numbers), writer.number(0)})),
          1, scores.size};
}

Planes paint_classes(GraphWriter& writer, const Planes& numbers, std::int64_t channels) {
  const std::int64_t classes = std::max<std::int64_t>(channels, 256);
  const std::string indices = writer.node(
      "Squeeze", {writer.cast(numbers.name, DataType::Float32, DataType::Int32), writer.integers({0, 1})});
  const std::string colours =
      writer.node("Gather", {writer.floats({classes, 3}, class_palette(classes)), indices});
  return writer.from_port(
      plane_port(colours, DataType::Float32, {numbers.size.height, numbers.size.width, 3}));
}

/// To 0..1, unless it lies there already.
Planes stretched(GraphWriter& writer, const Planes& mask, const std::string& lowest,
                 const std::string& highest) {
  constexpr double kMinSpan = 1e-6;
  const std::string is_outside =
      writer.node("Or", {writer.node("Less", {lowest, writer.number(-kMaskSlack)}),
                         writer.node("Greater", {highest, writer.number(1 + kMaskSlack)})});
  const std::string span =
      writer.node("Max", {writer.node("Sub", {highest, lowest}), writer.number(kMinSpan)});
  const Planes lowered =
      writer.apply("Sub", mask, {writer.node("Where", {is_outside, lowest, writer.number(0)})});
  return writer.apply("Div", lowered, {writer.node("Where", {is_outside, span, writer.number(1)})});
}

}  // namespace

Layers result_picture(GraphWriter& writer, const Planes& result, const Anatomy& anatomy,
                      const FrameOptions& options, const std::optional<Extremes>& scale) {
  const auto channel = [&](std::int64_t index) { return writer.channels(result, index, 1); };
  const auto levels = [&](const Planes& planes) {
    return writer.affine(planes, anatomy.output_values.encoding(planes.channels).inverse());
  };
  switch (anatomy.meaning) {
    case Meaning::Colour: break;
    case Meaning::Luma:
    case Meaning::Mask: return {levels(result)};
    case Meaning::LabChroma: {
      const auto [low, high] = anatomy.output_values.range;
      const double gain = 2 * kLargestChroma / (high - low);
      return {writer.affine(result, gain, -gain * (low + high) / 2)};
    }
    case Meaning::Depth: return {levels(stretched(writer, result, scale->lowest, scale->highest))};
    case Meaning::Logits: return {levels(writer.apply("Sigmoid", result))};
    case Meaning::Probabilities: return {levels(channel(1))};
    case Meaning::TwoScores:
      return {levels(writer.apply("Sigmoid", writer.apply("Sub", channel(1), {channel(0).name})))};
    case Meaning::ClassScores: return {paint_classes(writer, best_class(writer, result), result.channels)};
    case Meaning::ClassIndex: return {paint_classes(writer, result, result.channels)};
  }
  Layers picture{levels(writer.channels(result, 0, 3))};
  if (options.bgr.value_or(false)) picture.colour = writer.reverse_channels(picture.colour);
  if (anatomy.gives_alpha())
    picture.alpha = writer.affine(channel(3), Convention{anatomy.output_values.range}.encoding(1).inverse());
  return picture;
}

Extremes steadied(GraphWriter& writer, const Extremes& last, const Extremes& frame, const std::string& mean) {
  // These are the shares of the way that one frame moves an end. What lies outside the scale is clipped, so
  // the scale widens within a second of video, and narrows over several.
  constexpr double kWidening = 1.0 / 16;
  constexpr double kNarrowing = 1.0 / 64;
  const std::string goes_on = writer.node(
      "And", {writer.node("Greater", {mean, last.lowest}), writer.node("Less", {mean, last.highest})});
  const auto moved = [&](const std::string& from, const std::string& to, const char* widens) {
    const std::string share = writer.node(
        "Where", {writer.node(widens, {to, from}), writer.number(kWidening), writer.number(kNarrowing)});
    const std::string step = writer.node("Mul", {writer.node("Sub", {to, from}), share});
    return writer.node("Where", {goes_on, writer.node("Add", {from, step}), to});
  };
  return {moved(last.lowest, frame.lowest, "Less"), moved(last.highest, frame.highest, "Greater")};
}

}  // namespace impasto
