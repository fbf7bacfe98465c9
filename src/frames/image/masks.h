// Masks that users draw, as a model's second input or spare channel takes them.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Where a picture holds its mask.
enum class MaskSource : std::uint8_t {
  Luma,    ///< White on black. What is transparent counts as black.
  Alpha,   ///< Strokes of any colour on a transparent layer.
  Erased,  ///< A photo with holes.
};

/// `picture` is a frame in host memory.
MaskSource mask_source(const Tensor& picture);

/// Gives the mask in levels.
ImageValue mask_of(ImageBuilder& builder, const ColourAlpha& picture, MaskSource source);

}  // namespace impasto
