#pragma once

#include <span>

#include "impasto/tensor.h"

namespace impasto {

/// The orientation, 1 to 8, in EXIF data that starts at its TIFF header. 1, upright, if it states none.
int exif_orientation(std::span<const std::byte> exif);

/// Turns and mirrors [height, width, channels] pixels, stored in this orientation, as a viewer would.
Tensor upright(const Tensor& pixels, int orientation);

}  // namespace impasto
