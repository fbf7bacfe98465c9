#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// A YUV image on the scale of 0..255. `chroma` holds U and V, centred on 0 and at the format's subsampled
/// resolution.
struct Yuv {
  ImageValue luma;
  ImageValue chroma;
};

/// Returns the luma coefficients of a YUV format's matrix, or those of BT.601 for any other format.
std::array<double, 3> luma_weights(const PixelFormat& format);

/// `to_rgb` and `to_yuv` convert between YUV and RGB, and clamp RGB to 0..255. The chroma downsampling in
/// `to_yuv` exactly inverts the upsampling in `to_rgb`, so chroma that a network leaves unchanged is not
/// blurred.
ImageValue to_rgb(ImageBuilder& builder, const Yuv& yuv, const PixelFormat& format);
Yuv to_yuv(ImageBuilder& builder, const ImageValue& colour, const PixelFormat& format);

}  // namespace impasto
