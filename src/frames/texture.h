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
/// Returns whether a pixel is one 32-bit word.
inline bool has_bit_fields(const PixelFormat& format) { return format.layout >= Layout::Rgb10A2; }
/// Returns whether the samples are floats, which may lie above white, or be NaN or infinite.
bool holds_floats(const PixelFormat& format);
bool has_alpha(const PixelFormat& format);
inline std::int64_t colours_of(const PixelFormat& format) {
  return format.layout <= Layout::GreyAlpha ? 1 : 3;
}
/// Returns the number of bits of a colour sample.
int bits_of(const PixelFormat& format);
/// Returns the format with another layout, and with a sample type that suits that one.
PixelFormat with_layout(PixelFormat format, Layout layout);

/// Appends the planes of one slice to `arguments`. Throws if the texture is invalid, or if `device` cannot
/// access its memory.
void append_planes(const Texture& texture, int slice, const Device& device, Arguments& arguments);

/// Converts a tensor of shape [height, width] or [height, width, 1 to 4] to a frame, or returns nothing if it
/// cannot be one. In a bool tensor, true becomes white.
std::optional<Tensor> as_frame(const Tensor& tensor);

/// Returns whether a tensor is a uint8 or uint16 frame, as image files hold them.
bool is_picture(const Tensor& tensor);

}  // namespace impasto
