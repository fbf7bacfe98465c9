// Converts a picture between integers, which are encoded for a display and have straight alpha, and floats,
// which are linear light and premultiplied. Each function leaves a picture alone that has its form already.
#pragma once

#include "impasto/media.h"

namespace impasto {

/// Gives 16 bits with the sRGB curve. Adds a line to `notes` if light above white is clipped.
void encode_as_srgb(Picture& picture, std::vector<std::string>& notes);

/// Gives floats that hold all of the integers' precision. Of the colour tags, only the gamut remains.
void decode_to_linear(Picture& picture, std::vector<std::string>& notes);

}  // namespace impasto
