// The pixel formats that pack their channels into one 32-bit word, with red in the lowest bits.
#pragma once

#include "frames/image/image_builder.h"

namespace impasto {

/// Converts a plane of uint32 words, as [rows, columns, 1], to RGB and any alpha.
ColourAlpha unpack_bit_fields(ImageBuilder& builder, const GraphValue& words, const PixelFormat& format,
                              Size size);
/// The inverse. `picture` has three colours and alpha, and is clamped to what the format holds.
GraphValue pack_bit_fields(ImageBuilder& builder, const ColourAlpha& picture, const PixelFormat& format);

}  // namespace impasto
