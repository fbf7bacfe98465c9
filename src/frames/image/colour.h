// Colour transforms on images in 0..255.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Converts between sRGB and linear light with the exact piecewise transfer function, which is extended past
/// black and white.
ImageValue convert_transfer(ImageBuilder& builder, const ImageValue& colour, bool is_linear,
                            bool wants_linear);

/// Applies a LUT from `read_lut`, interpolating a 1D table linearly and a 3D table trilinearly.
ImageValue apply_lut(ImageBuilder& builder, const ImageValue& colour, const Tensor& lut);

}  // namespace impasto
