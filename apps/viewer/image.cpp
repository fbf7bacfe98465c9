#include "image.h"

#include <algorithm>
#include <utility>

#include "gl.h"

namespace impasto::viewer {
namespace {

GLint gl_format(std::int64_t channels) { return std::array{GL_RED, GL_RG, GL_RGB, GL_RGBA}[channels - 1]; }
GLenum gl_type(DataType type) { return type == DataType::UInt8 ? GL_UNSIGNED_BYTE : GL_UNSIGNED_SHORT; }

/// Keeps every `step`th row and column of a frame that is too large for a texture.
Tensor subsampled(const Tensor& frame, std::int64_t step) {
  const Shape& shape = frame.shape();
  Tensor small(frame.type(), {(shape[0] + step - 1) / step, (shape[1] + step - 1) / step, shape[2]});
  const std::size_t pixel = shape[2] * size_of(frame.type());
  std::byte* to = small.bytes().data();
  for (std::int64_t y = 0; y < shape[0]; y += step) {
    for (std::int64_t x = 0; x < shape[1]; x += step)
      to = std::copy_n(&frame.bytes()[(y * shape[1] + x) * pixel], pixel, to);
  }
  return small;
}

}  // namespace

Image::Image() { IMPASTO_GL(glGenTextures)(1, &name_); }
Image::~Image() { IMPASTO_GL(glDeleteTextures)(1, &name_); }

void Image::show(const Picture& picture) {
  const Texture before = std::exchange(picture_, picture).view;
  const Texture& view = picture.view;
  if (before.planes[0].data == view.planes[0].data) return;
  if (picture.buffer) {
    if (before.format != view.format || before.size != view.size)
      define(view.format.planes(view.size)[0], view.format.type, nullptr);
    return picture.buffer->unpack(name_);
  }
  const std::int64_t step = (std::max(size().width, size().height) - 1) / PicturePool::kMaxTextureSide + 1;
  const Tensor shown = step > 1 ? subsampled(picture.pixels, step) : picture.pixels;
  define(shown.shape(), shown.type(), shown.bytes().data());
}

Tensor Image::pixels() const {
  const PixelFormat& format = picture_.view.format;
  if (!picture_.buffer && !format.opaque) return picture_.pixels;
  Shape shape = format.planes(size())[0];
  if (format.opaque) --shape[2];
  Tensor pixels(format.type, shape);
  IMPASTO_GL(glBindTexture)(GL_TEXTURE_2D, name_);
  IMPASTO_GL(glPixelStorei)(GL_PACK_ALIGNMENT, 1);
  IMPASTO_GL(glGetTexImage)(GL_TEXTURE_2D, 0, gl_format(shape[2]), gl_type(format.type),
                            pixels.bytes().data());
  return pixels;
}

void Image::define(const Shape& shape, DataType type, const void* samples) const {
  // A sized format keeps all 16 bits for `pixels`.
  const GLint stored = type == DataType::UInt8
                           ? gl_format(shape[2])
                           : std::array{GL_R16, GL_RG16, GL_RGB16, GL_RGBA16}[shape[2] - 1];
  const bool is_grey = shape[2] < 3;
  const std::array<GLint, 4> swizzle{GL_RED, is_grey ? GL_RED : GL_GREEN, is_grey ? GL_RED : GL_BLUE,
                                     shape[2] == 2 ? GL_GREEN : GL_ALPHA};
  IMPASTO_GL(glBindTexture)(GL_TEXTURE_2D, name_);
  IMPASTO_GL(glPixelStorei)(GL_UNPACK_ALIGNMENT, 1);
  IMPASTO_GL(glTexImage2D)(GL_TEXTURE_2D, 0, stored, static_cast<GLsizei>(shape[1]),
                           static_cast<GLsizei>(shape[0]), 0, gl_format(shape[2]), gl_type(type), samples);
  IMPASTO_GL(glTexParameteriv)(GL_TEXTURE_2D, GL_TEXTURE_SWIZZLE_RGBA, swizzle.data());
  IMPASTO_GL(glTexParameteri)(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
  for (const GLenum wrap : {GL_TEXTURE_WRAP_S, GL_TEXTURE_WRAP_T})
    IMPASTO_GL(glTexParameteri)(GL_TEXTURE_2D, wrap, GL_CLAMP_TO_EDGE);
}

}  // namespace impasto::viewer
