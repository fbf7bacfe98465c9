#include "frames/image/lab.h"

#include <array>

namespace impasto {
namespace {

// CIELAB's function f is a cube root where its result exceeds `kKnee`, and linear below that.
constexpr double kKnee = 6.0 / 29;
constexpr double kLineSlope = 1 / (3 * kKnee * kKnee);
constexpr double kLineOffset = 4.0 / 29;

/// The matrix from XYZ, relative to the white point, to linear RGB.
constexpr std::array<std::array<double, 3>, 3> kFromRelativeXyz{
    {{3.079955, -1.537139, -0.542816}, {-0.921259, 1.876011, 0.045248}, {0.052887, -0.204026, 1.151139}}};

ImageValue lab_curve(ImageBuilder& builder, const ImageValue& ratio) {
  const GraphValue knee = builder.number(kKnee * kKnee * kKnee);
  const ImageValue root =
      builder.apply("Pow", builder.apply("Max", ratio, {knee}), {builder.number(1.0 / 3)});
  return builder.apply("Where", builder.apply("Less", ratio, {knee}),
                       {builder.affine(ratio, kLineSlope, kLineOffset), root});
}

ImageValue inverse_lab_curve(ImageBuilder& builder, const ImageValue& root) {
  const ImageValue cube = builder.apply("Mul", builder.apply("Mul", root, {root}), {root});
  return builder.apply("Where", builder.apply("Less", root, {builder.number(kKnee)}),
                       {builder.affine(root, 1 / kLineSlope, -kLineOffset / kLineSlope), cube});
}

}  // namespace

ImageValue luminance(ImageBuilder& builder, const ImageValue& colour) {
  return builder.mix(colour, std::array{0.212673, 0.715152, 0.072175});
}

ImageValue lightness(ImageBuilder& builder, const ImageValue& colour) {
  return builder.affine(lab_curve(builder, builder.affine(luminance(builder, colour), 1 / kWhite)), 116, -16);
}

ImageValue from_lab(ImageBuilder& builder, const ImageValue& lightness, const ImageValue& chroma) {
  const ImageValue y = builder.affine(lightness, 1.0 / 116, 16.0 / 116);
  const auto beside_y = [&](std::int64_t channel, double gain) {
    return builder.apply("Add", builder.affine(builder.channels(chroma, channel, 1), gain), {y});
  };
  const std::array xyz{inverse_lab_curve(builder, beside_y(0, 1.0 / 500)), inverse_lab_curve(builder, y),
                       inverse_lab_curve(builder, beside_y(1, -1.0 / 200))};
  std::vector<GraphValue> colours;
  for (const std::array<double, 3>& row : kFromRelativeXyz) {
    ImageValue sum = builder.affine(xyz[0], kWhite * row[0]);
    for (const int i : {1, 2}) sum = builder.apply("Add", sum, {builder.affine(xyz[i], kWhite * row[i])});
    colours.push_back(builder.apply("Relu", sum));
  }
  return {builder.concat(colours, 1), 3, lightness.size};
}

}  // namespace impasto
