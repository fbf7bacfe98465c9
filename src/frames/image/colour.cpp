#include "frames/image/colour.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "formats/lut.h"

namespace impasto {
namespace {

// These constants define the sRGB transfer function (IEC 61966-2-1).
constexpr double kToeSlope = 12.92;
constexpr double kToeEnd = 0.04045;
constexpr double kCurveOffset = 0.055;
constexpr double kExponent = 2.4;

/// Lays out a 3D LUT as a 2D atlas [1, 3, rows, red], with its slices of constant blue stacked vertically.
/// Each slice repeats its first and last row, so that rounding in a coordinate never reaches the next slice.
Tensor as_atlas(const Lut::Table& cube) {
  const std::int64_t side = cube.size;
  Tensor image(DataType::Float32, {1, 3, side * (side + 2), side});
  auto to = image.values<float>().begin();
  for (int channel = 0; channel < 3; ++channel) {
    for (std::int64_t row = 0; row < side * (side + 2); ++row) {
      const std::int64_t blue = row / (side + 2);
      const std::int64_t green = std::clamp<std::int64_t>(row % (side + 2) - 1, 0, side - 1);
      for (std::int64_t red = 0; red < side; ++red)
        *to++ = static_cast<float>(kWhite) * cube.entries[((blue * side + green) * side + red) * 3 + channel];
    }
  }
  return image;
}

/// Maps colours from the table's domain to coordinates from `low` to `high`, in three channels, and clamps
/// them.
ImageValue position_in(ImageBuilder& builder, const ImageValue& colour, const Lut::Table& table, double low,
                       double high) {
  Affine map;
  for (int channel = 0; channel < 3; ++channel) {
    const double gain = (high - low) / (table.domain_max[channel] - table.domain_min[channel]);
    map.gain.push_back(gain / kWhite);
    map.offset.push_back(low - gain * table.domain_min[channel]);
  }
  return builder.clamp(builder.affine(builder.expand(colour, 3, colour.size), map), low, high);
}

/// Samples an image bilinearly. The centres of its outermost pixels are at -1 and 1.
ImageValue sample_table(ImageBuilder& builder, const GraphValue& image, std::int64_t channels,
                        const ImageValue& x, const ImageValue& y) {
  const GraphValue grid = builder.transpose(builder.join_channels(x, y), {0, 2, 3, 1});
  return {builder.node("GridSample", {image, grid},
                       {{"align_corners", std::int64_t{1}}, {"padding_mode", std::string("border")}}),
          channels, x.size};
}

ImageValue apply_curves(ImageBuilder& builder, const ImageValue& colour, const Lut::Table& curves) {
  const ImageValue positions = position_in(builder, colour, curves, -1, 1);
  std::vector<GraphValue> channels;
  for (int channel = 0; channel < 3; ++channel) {
    // Both rows of the image hold the curve, so any vertical coordinate works.
    std::vector<double> rows(2 * curves.size);
    for (std::int64_t i = 0; i < std::ssize(rows); ++i)
      rows[i] = kWhite * curves.entries[i % curves.size * 3 + channel];
    const ImageValue position = builder.channels(positions, channel, 1);
    channels.push_back(
        sample_table(builder, builder.floats({1, 1, 2, curves.size}, rows), 1, position, position));
  }
  return {builder.concat(channels, 1), 3, colour.size};
}

ImageValue apply_cube(ImageBuilder& builder, const ImageValue& colour, const Lut::Table& cube) {
  const auto last = static_cast<double>(cube.size - 1);
  const ImageValue rgb = position_in(builder, colour, cube, 0, last);
  const ImageValue blue = builder.channels(rgb, 2, 1);
  const ImageValue slice = builder.apply("Min", builder.apply("Floor", blue), {builder.number(last - 1)});
  const ImageValue row =
      builder.apply("Add", builder.affine(slice, last + 3, 1), {builder.channels(rgb, 1, 1)});
  const ImageValue x = builder.affine(builder.channels(rgb, 0, 1), 2 / last, -1);

  const GraphValue image = builder.constant(as_atlas(cube));
  const auto sample = [&](double slice_offset) {
    const double gain = 2 / ((last + 1) * (last + 3) - 1);
    const ImageValue y = builder.affine(row, gain, gain * slice_offset * (last + 3) - 1);
    return sample_table(builder, image, 3, x, y);
  };
  const ImageValue below = sample(0);
  const ImageValue difference = builder.apply("Sub", sample(1), {below});
  return builder.apply("Add", builder.apply("Mul", difference, {builder.apply("Sub", blue, {slice})}),
                       {below});
}

}  // namespace

ImageValue convert_transfer(ImageBuilder& builder, const ImageValue& colour, bool is_linear,
                            bool wants_linear) {
  if (is_linear == wants_linear) return colour;
  const double toe_end = kWhite * kToeEnd / (is_linear ? kToeSlope : 1);
  const auto power = [&](double gain, double offset, double exponent) {
    const ImageValue base =
        builder.affine(builder.apply("Max", colour, {builder.number(toe_end)}), gain, offset);
    return builder.apply("Pow", base, {builder.number(exponent)});
  };
  const ImageValue toe = builder.affine(colour, is_linear ? kToeSlope : 1 / kToeSlope);
  const ImageValue curve = is_linear ? builder.affine(power(1 / kWhite, 0, 1 / kExponent),
                                                      kWhite * (1 + kCurveOffset), -kWhite * kCurveOffset)
                                     : builder.affine(power(1 / (kWhite * (1 + kCurveOffset)),
                                                            kCurveOffset / (1 + kCurveOffset), kExponent),
                                                      kWhite);
  return builder.apply("Where", builder.apply("Less", colour, {builder.number(toe_end)}), {toe, curve});
}

ImageValue apply_lut(ImageBuilder& builder, const ImageValue& colour, const Tensor& lut) {
  const auto [curves, cube] = Lut::unpack(lut);
  const ImageValue shaped = curves.size > 0 ? apply_curves(builder, colour, curves) : colour;
  return cube.size > 0 ? apply_cube(builder, shaped, cube) : shaped;
}

}  // namespace impasto
