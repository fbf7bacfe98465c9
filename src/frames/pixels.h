// Between the planes of a texture and an upright picture in levels.
#pragma once

#include "frames/graph_writer.h"
#include "frames/texture.h"

namespace impasto {

/// Adds an input for each plane, whose names start with `name`.
Layers read_pixels(GraphWriter& writer, const std::string& name, const TextureFormat& format);

/// Adds an output for each plane. `picture` has the upright size. Its colours become luma for a grey format.
void write_pixels(GraphWriter& writer, const Layers& picture, const TextureFormat& format);

/// Whether `write_shaded` serves a format.
bool takes_shade(const PixelFormat& format);
/// Writes an opaque `colour * shade`, both of one size and resized bilinearly. Their channels are arranged
/// while they are small, which leaves two passes at the full size.
void write_shaded(GraphWriter& writer, const Planes& colour, const Planes& shade,
                  const TextureFormat& format);

/// Turns an upright picture as the format stores it.
Planes as_stored(GraphWriter& writer, const Planes& planes, const TextureFormat& format);

}  // namespace impasto
