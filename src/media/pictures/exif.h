#pragma once

#include <span>
#include <string>
#include <vector>

#include "impasto/tensor.h"

namespace impasto {

/// From data that starts at its TIFF header.
std::string labelled_exif(std::span<const std::byte> exif);

/// Gives the orientation, 1 to 8, and takes out what `Picture::exif` leaves out. 1, upright, if it states
/// none.
int take_orientation(std::vector<std::byte>& exif);

/// Turns and mirrors [height, width, channels] pixels, stored in this orientation, as a viewer would.
Tensor upright(const Tensor& pixels, int orientation);

}  // namespace impasto
