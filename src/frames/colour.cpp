#include "frames/colour.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "base/shape.h"

namespace impasto {
namespace {

// IEC 61966-2-1.
constexpr double kToeSlope = 12.92;
constexpr double kToeEnd = 0.04045;
constexpr double kCurveOffset = 0.055;
constexpr double kExponent = 2.4;

/// The LUT's squares of one blue each, below each other, as an image [1, 3, rows, red]. Each has its first
/// and last row twice, so that rounding in a position never reaches the next square.
Tensor as_image(const Tensor& lut) {
  const std::int64_t side = lut.shape()[0];
  const Tensor entries = lut.converted(DataType::Float32);
  Tensor image(DataType::Float32, {1, 3, side * (side + 2), side});
  auto to = image.values<float>().begin();
  for (int channel = 0; channel < 3; ++channel) {
    for (std::int64_t row = 0; row < side * (side + 2); ++row) {
      const std::int64_t blue = row / (side + 2);
      const std::int64_t green = std::clamp<std::int64_t>(row % (side + 2) - 1, 0, side - 1);
      for (std::int64_t red = 0; red < side; ++red)
        *to++ = static_cast<float>(kWhite) *
                entries.values<float>()[((blue * side + green) * side + red) * 3 + channel];
    }
  }
  return image;
}

}  // namespace

Planes with_transfer(GraphWriter& writer, const Planes& colour, bool is_linear, bool wants_linear) {
  if (is_linear == wants_linear) return colour;
  const double toe_end = kWhite * kToeEnd / (is_linear ? kToeSlope : 1);
  const auto power = [&](double gain, double offset, double exponent) {
    const Planes base = writer.affine(writer.apply("Max", colour, {writer.number(toe_end)}), gain, offset);
    return writer.apply("Pow", base, {writer.number(exponent)});
  };
  const Planes toe = writer.affine(colour, is_linear ? kToeSlope : 1 / kToeSlope);
  const Planes curve = is_linear ? writer.affine(power(1 / kWhite, 0, 1 / kExponent),
                                                 kWhite * (1 + kCurveOffset), -kWhite * kCurveOffset)
                                 : writer.affine(power(1 / (kWhite * (1 + kCurveOffset)),
                                                       kCurveOffset / (1 + kCurveOffset), kExponent),
                                                 kWhite);
  return writer.apply("Where", writer.apply("Less", colour, {writer.number(toe_end)}),
                      {toe.name, curve.name});
}

Planes look_up(GraphWriter& writer, const Planes& colour, const Tensor& lut) {
  const std::int64_t side = lut.shape().empty() ? 0 : lut.shape()[0];
  if (side < 2 || lut.shape() != Shape{side, side, side, 3} || !is_real(lut.type()))
    fail("a LUT is reals of shape [n, n, n, 3], not {} {}", name_of(lut.type()), to_string(lut.shape()));
  const auto last = static_cast<double>(side - 1);
  const Planes rgb =
      writer.expand(writer.affine(writer.clamp(colour, 0, kWhite), last / kWhite), 3, colour.size);
  const Planes blue = writer.channels(rgb, 2, 1);
  const Planes square = writer.apply("Min", writer.apply("Floor", blue), {writer.number(last - 1)});
  const Planes row =
      writer.apply("Add", writer.affine(square, last + 3, 1), {writer.channels(rgb, 1, 1).name});
  const Planes across = writer.affine(writer.channels(rgb, 0, 1), 2 / last, -1);

  const std::string image = writer.constant(as_image(lut));
  const auto sample = [&](double squares_on) {
    const double gain = 2 / ((last + 1) * (last + 3) - 1);
    const Planes down = writer.affine(row, gain, gain * squares_on * (last + 3) - 1);
    const std::string grid = writer.transpose(writer.join_channels(across, down).name, {0, 2, 3, 1});
    return Planes{writer.node("GridSample", {image, grid},
                              {{"align_corners", std::int64_t{1}}, {"padding_mode", std::string("border")}}),
                  3, colour.size};
  };
  const Planes below = sample(0);
  const Planes rise = writer.apply("Sub", sample(1), {below.name});
  return writer.apply("Add", writer.apply("Mul", rise, {writer.apply("Sub", blue, {square.name}).name}),
                      {below.name});
}

Planes graded(GraphWriter& writer, Planes colour, const FrameOptions& options) {
  const auto [saturation, hue, contrast] = std::array{options.saturation, options.hue, options.contrast};
  if (!std::isfinite(saturation + hue + contrast) || saturation < 0 || contrast < 0)
    fail("saturation and contrast are numbers from 0 up, and the hue is any number");

  // Of the colours as they would be shown, so without what overshoots black or white.
  if (saturation != 1 || hue != 0 || contrast != 1) colour = writer.clamp(colour, 0, kWhite);
  const auto adjust = [&](const char* op, double amount) {
    colour.name = writer.node(op, {colour.name, writer.number(amount)}, {{"axis", std::int64_t{1}}});
  };
  if (colour.channels == 3 && saturation != 1) adjust("impasto.Saturation", saturation);
  if (colour.channels == 3 && hue != 0) adjust("impasto.Hue", hue - std::floor(hue));
  if (contrast != 1) adjust("impasto.Contrast", contrast);
  return options.lut ? look_up(writer, colour, *options.lut) : colour;
}

}  // namespace impasto
