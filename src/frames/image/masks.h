// Extracts a mask from an image that a user has drawn, for a model's extra input or spare channel.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Which part of an image holds its mask.
enum class MaskSource : std::uint8_t {
  Luma,    ///< The mask is white on black. Transparent pixels count as black.
  Alpha,   ///< The mask is strokes of any colour on a transparent layer.
  Erased,  ///< The mask is the transparent holes in a photo.
};

/// Guesses from its pixels how an image holds its mask. `picture` is a frame in host memory.
MaskSource mask_source(const Tensor& picture);

/// Returns the mask in 0..255.
ImageValue mask_of(ImageBuilder& builder, const ColourAlpha& picture, MaskSource source);

}  // namespace impasto
