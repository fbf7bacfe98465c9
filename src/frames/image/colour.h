// Changes of colour, on levels.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Between sRGB and linear light, by the exact curve, which goes on past black and white.
ImageValue with_transfer(ImageBuilder& builder, const ImageValue& colour, bool is_linear, bool wants_linear);

/// Trilinear. See `read_lut`.
ImageValue look_up(ImageBuilder& builder, const ImageValue& colour, const Tensor& lut);

}  // namespace impasto
