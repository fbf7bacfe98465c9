// Converts between the planes of a texture and an upright image in 0..255.
#pragma once

#include "frames/image/image_builder.h"
#include "frames/texture.h"

namespace impasto {

/// Adds a graph input for each plane, and decodes the planes.
ColourAlpha read_pixels(ImageBuilder& builder, const TextureFormat& format);

/// Encodes an image and adds a graph output for each plane. `picture` must have the format's upright size.
/// For a grey format, its colours are converted to luma.
void write_pixels(ImageBuilder& builder, const ColourAlpha& picture, const TextureFormat& format);

/// Returns whether `write_shaded` supports a format.
bool supports_shade(const PixelFormat& format);
/// Writes `colour * shade` as opaque pixels. Both images have the same size, and are resized bilinearly.
/// Their channels are arranged before resizing, which leaves only two passes at full size.
void write_shaded(ImageBuilder& builder, const ImageValue& colour, const ImageValue& shade,
                  const TextureFormat& format);

/// Rotates and flips an upright image to the orientation in which the format stores it.
ImageValue as_stored(ImageBuilder& builder, const ImageValue& image, const TextureFormat& format);

}  // namespace impasto
