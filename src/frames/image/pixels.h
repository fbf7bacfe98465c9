// Between the planes of a texture and an upright picture in levels.
#pragma once

#include "frames/image/image_builder.h"
#include "frames/texture.h"

namespace impasto {

/// Adds an input for each plane, and converts them.
ColourAlpha read_pixels(ImageBuilder& builder, const TextureFormat& format);

/// Adds an output for each plane. `picture` has the upright size. Its colours become luma for a grey format.
void write_pixels(ImageBuilder& builder, const ColourAlpha& picture, const TextureFormat& format);

/// Whether `write_shaded` serves a format.
bool takes_shade(const PixelFormat& format);
/// Writes an opaque `colour * shade`, both of one size and resized bilinearly. Their channels are arranged
/// while they are small, which leaves two passes at the full size.
void write_shaded(ImageBuilder& builder, const ImageValue& colour, const ImageValue& shade,
                  const TextureFormat& format);

/// Turns an upright picture as the format stores it.
ImageValue as_stored(ImageBuilder& builder, const ImageValue& planes, const TextureFormat& format);

}  // namespace impasto
