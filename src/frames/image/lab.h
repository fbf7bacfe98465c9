// CIELAB under D65, as colourisers take and give it. Colours are linear light in levels, with sRGB's
// primaries.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

constexpr double kWhiteLightness = 100;
/// No colour of sRGB has a larger a or b, and models that scale those divide by this.
constexpr double kLargestChroma = 110;

ImageValue luminance(ImageBuilder& builder, const ImageValue& colour);
/// Gives L, from 0 to `kWhiteLightness`.
ImageValue lightness(ImageBuilder& builder, const ImageValue& colour);
/// Gives the colours of L and of `chroma`, which is a and b at the same size.
ImageValue from_lab(ImageBuilder& builder, const ImageValue& lightness, const ImageValue& chroma);

}  // namespace impasto
