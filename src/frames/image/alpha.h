// Alpha bleeding. The colour under a fully transparent pixel is arbitrary, and often black. A network would
// smear it into the visible pixels nearby as a dark fringe, so it is replaced with their colours first.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Fills each transparent pixel near visible ones with the mean of their colours. Values are in 0..255.
ImageValue bleed_colours(ImageBuilder& builder, const ImageValue& colour, const ImageValue& alpha);

/// Undoes `bleed_colours` in the pixels of `result` that are still transparent, since a texture's fourth
/// channel need not mean transparency. `change` is what the bleeding added, and `alpha` is the result's
/// alpha.
ImageValue undo_colour_bleed(ImageBuilder& builder, const ImageValue& result, const ImageValue& change,
                             const ImageValue& alpha);

}  // namespace impasto
