// Colour management with Little CMS, so that a picture displays the same in every output format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "impasto/media.h"

namespace impasto {

/// Replaces PNG's colour chunks with an equivalent ICC profile. HDR has no equivalent, so it is tone mapped
/// and a line is added to `notes`.
void replace_png_colour_chunks(Picture& picture, std::vector<std::string>& notes);

/// Converts a grey ICC profile to an RGB one with the same tone curve, or the reverse, to match the stored
/// pixels.
void match_profile(Picture& picture, bool is_stored_as_rgb);

/// Converts 8-bit CMYK to sRGB, by the picture's profile if it has one. The samples are inverted, as
/// Photoshop stores them in JPEG: 255 is no ink.
void convert_cmyk(Picture& picture);

/// Converts a still picture's pixels to sRGB, and removes its profile.
void convert_to_srgb(Picture& picture);

}  // namespace impasto
