#pragma once

#include "impasto/textures.h"
#include "runtime/argument.h"

namespace impasto {

/// The properties of a texture that a plan depends on.
struct TextureFormat {
  PixelFormat pixels;
  Size size;  ///< The size as stored, before any rotation.
  bool bottom_up = false;
  int quarter_turns = 0;  ///< The clockwise rotation, reduced to 0..3.

  Size upright_size() const { return quarter_turns % 2 == 0 ? size : Size{size.height, size.width}; }
  bool operator==(const TextureFormat&) const = default;
};

TextureFormat format_of(const Texture& texture);

bool is_yuv(const PixelFormat& format);
bool has_alpha(const PixelFormat& format);
inline std::int64_t colours_of(const PixelFormat& format) {
  return format.layout <= Layout::GreyAlpha ? 1 : 3;
}
/// Returns the bit depth of an integer format.
int bits_of(const PixelFormat& format);

/// Appends the planes of one slice to `arguments`. Throws if the texture is invalid, or if `device` cannot
/// access its memory.
void append_planes(const Texture& texture, int slice, const Device& device, Arguments& arguments);

/// Converts a tensor of shape [height, width] or [height, width, 1 to 4] to a frame, or returns nothing if it
/// cannot be one. In a bool tensor, true becomes white.
std::optional<Tensor> as_frame(const Tensor& tensor);

/// Returns whether a tensor is a uint8 or uint16 frame, as image files hold them.
bool is_picture(const Tensor& tensor);

}  // namespace impasto
