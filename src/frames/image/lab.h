// Conversions for CIELAB under D65, which colourisers use. RGB colours here are linear light in 0..255, with
// sRGB primaries.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

constexpr double kWhiteLightness = 100;
/// A bound on the magnitude of a and b for all sRGB colours. Models that normalise a and b divide by it.
constexpr double kMaxChroma = 110;

ImageValue luminance(ImageBuilder& builder, const ImageValue& colour);
/// Returns L, from 0 to `kWhiteLightness`.
ImageValue lightness(ImageBuilder& builder, const ImageValue& colour);
/// Converts L and `chroma`, which holds a and b at the same size, to RGB.
ImageValue from_lab(ImageBuilder& builder, const ImageValue& lightness, const ImageValue& chroma);

}  // namespace impasto
