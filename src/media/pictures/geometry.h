// Keeps the metadata that describes the pixels (orientation, dimensions and resolution) correct as they
// change.
#pragma once

#include "impasto/media.h"

namespace impasto {

/// Applies the EXIF orientation to a decoded picture, and removes metadata that is valid only for its source
/// file.
void normalize_decoded_picture(Picture& picture);

/// Scales the resolutions from the picture's original size to its current size, which preserves the print
/// size. The XMP dimensions of a panorama are scaled too.
void rescale_metadata(Picture& picture);

}  // namespace impasto
