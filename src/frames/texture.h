#pragma once

#include "impasto/textures.h"
#include "runtime/argument.h"

namespace impasto {

/// All of a texture that a plan depends on.
struct TextureFormat {
  PixelFormat pixels;
  Size size;  ///< As stored.
  bool bottom_up = false;
  int quarter_turns = 0;  ///< 0 to 3.

  Size upright_size() const { return quarter_turns % 2 == 0 ? size : Size{size.height, size.width}; }
  bool operator==(const TextureFormat&) const = default;
};

TextureFormat format_of(const Texture& texture);

bool is_yuv(const PixelFormat& format);
bool has_alpha(const PixelFormat& format);
inline std::int64_t colours_of(const PixelFormat& format) {
  return format.layout <= Layout::GreyAlpha ? 1 : 3;
}
/// Of an integer type.
int bits_of(const PixelFormat& format);

/// Appends the planes of one slice. Refuses a texture that is incomplete, or that `device` cannot reach.
void append_planes(const Texture& texture, int slice, const Device& device, Arguments& arguments);

/// Gives a tensor [height, width] or [height, width, 1 to 4] as a frame, and nothing for any other. True is
/// white.
std::optional<Tensor> as_frame(const Tensor& tensor);

/// Whether it is a picture of uint8 or uint16, as files hold them.
bool is_picture(const Tensor& tensor);

}  // namespace impasto
