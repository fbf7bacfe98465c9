#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// In levels. Chroma is U and V, around 0 and at the format's resolution.
struct Yuv {
  ImageValue luma;
  ImageValue chroma;
};

/// BT.601's, unless the format has a matrix.
std::array<double, 3> luma_weights(const PixelFormat& format);

/// `to_yuv` undoes the interpolation of chroma in `to_rgb` exactly, so chroma that a network leaves alone
/// does not soften. Both keep colours between black and white.
ImageValue to_rgb(ImageBuilder& builder, const Yuv& yuv, const PixelFormat& format);
Yuv to_yuv(ImageBuilder& builder, const ImageValue& colour, const PixelFormat& format);

}  // namespace impasto
