// The colour under a fully transparent pixel is arbitrary, and often black. A network would smear it into
// the visible pixels beside it, as a dark ring. So it is shown their colours there instead.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Gives each invisible pixel near visible ones the mean of their colours. Values are in 0..255.
ImageValue spread_visible_colours(ImageBuilder& builder, const ImageValue& colour, const ImageValue& alpha);

/// Takes that change back out of the pixels of `result` that are still invisible, since a texture's fourth
/// channel need not mean transparency. `change` is what the spreading added, and `alpha` is the result's.
ImageValue restore_hidden_colours(ImageBuilder& builder, const ImageValue& result, const ImageValue& change,
                                  const ImageValue& alpha);

}  // namespace impasto
