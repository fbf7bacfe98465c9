#include "frames/texture.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/elements.h"
#include "base/fail.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

constexpr std::int64_t kMaxTextureSide = 1 << 20;

bool is_sample_type(DataType type) {
  return type == DataType::UInt8 || type == DataType::UInt16 || type == DataType::Float16 ||
         type == DataType::Float32;
}

bool has_frame_shape(const Tensor& tensor) {
  return tensor.shape().size() == 3 && tensor.shape()[2] <= 4 && tensor.count() > 0;
}

void check(const PixelFormat& format, Size size) {
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxTextureSide)
    fail("a picture cannot be {}x{}: its sides are from 1 to {} pixels", size.width, size.height,
         kMaxTextureSide);
  if (has_bit_fields(format) && (format.type != DataType::UInt32 || format.bits != 0 || format.limited))
    fail("pixels of RGB10A2 and R11G11B10 are uint32, with no number of bits and no limited range");
  if (!has_bit_fields(format) && !is_sample_type(format.type))
    fail("pixels are uint8, uint16, float16 or float32, not {}", name_of(format.type));
  if (is_float(format.type) && (is_yuv(format) || format.limited))
    fail("YUV and limited ranges are uint8 or uint16");
  const int stored_bits = 8 * static_cast<int>(size_of(format.type));
  if (format.bits != 0 && (is_float(format.type) || format.bits < 8 || format.bits > stored_bits))
    fail("pixels of {} cannot have {} bits", name_of(format.type), format.bits);
  for (const std::int64_t side : {format.chroma.width, format.chroma.height}) {
    if (side != 1 && side != 2 && side != 4)
      fail("1, 2 or 4 pixels each way share a chroma sample, not {}", side);
  }
}

}  // namespace

std::vector<Shape> PixelFormat::planes(Size size) const {
  check(*this, size);
  const auto full = [&](std::int64_t samples) { return Shape{size.height, size.width, samples}; };
  const auto reduced = [&](std::int64_t samples) {
    return Shape{divide_up(size.height, chroma.height), divide_up(size.width, chroma.width), samples};
  };
  switch (layout) {
    case Layout::Grey:
    case Layout::Rgb10A2:
    case Layout::R11G11B10: return {full(1)};
    case Layout::GreyAlpha:
    case Layout::Rg: return {full(2)};
    case Layout::Rgb: return {full(3)};
    case Layout::Rgba:
    case Layout::Bgra: return {full(4)};
    case Layout::RgbPlanes: return {full(1), full(1), full(1)};
    case Layout::Yuv: return {full(1), reduced(1), reduced(1)};
    case Layout::Yuva: return {full(1), reduced(1), reduced(1), full(1)};
    case Layout::YuvPairs: return {full(1), reduced(2)};
  }
  fail("there is no pixel layout {}", static_cast<int>(layout));
}

Texture Texture::of(const Tensor& frame) {
  const Shape& shape = frame.shape();
  if (!has_frame_shape(frame) || !is_sample_type(frame.type())) {
    fail("a frame is uint8, uint16, float16 or float32 of shape [height, width, 1 to 4], not {} {}",
         name_of(frame.type()), to_string(shape));
  }
  constexpr std::array kLayouts{Layout::Grey, Layout::GreyAlpha, Layout::Rgb, Layout::Rgba};
  return {{kLayouts[shape[2] - 1], frame.type()}, {shape[1], shape[0]}, {Plane{dense_rows(frame).handle}}};
}

GlTexture::GlTexture(const Device& device, unsigned name, unsigned target) {
  Backend& backend = Internals::backend(device);
  backend.require_access(Memory::OpenGl);
  resource_ = backend.import_texture({Memory::OpenGl, name, target});
}

TextureFormat format_of(const Texture& texture) {
  check(texture.format, texture.size);
  return {texture.format, texture.size, texture.bottom_up, modulo(texture.quarter_turns, 4)};
}

bool is_yuv(const PixelFormat& format) { return format.layout >= Layout::Yuv && !has_bit_fields(format); }

bool holds_floats(const PixelFormat& format) {
  return is_float(format.type) || format.layout == Layout::R11G11B10;
}

bool has_alpha(const PixelFormat& format) {
  constexpr std::array kWithAlpha{Layout::GreyAlpha, Layout::Rgba, Layout::Bgra, Layout::Yuva,
                                  Layout::Rgb10A2};
  return !format.opaque && std::ranges::count(kWithAlpha, format.layout) > 0;
}

int bits_of(const PixelFormat& format) {
  if (has_bit_fields(format)) return holds_floats(format) ? 11 : 10;
  return format.bits != 0 ? format.bits : 8 * static_cast<int>(size_of(format.type));
}

PixelFormat with_layout(PixelFormat format, Layout layout) {
  if (has_bit_fields(format)) format.type = holds_floats(format) ? DataType::Float16 : DataType::UInt16;
  format.layout = layout;
  if (has_bit_fields(format)) format.type = DataType::UInt32;
  return format;
}

void append_planes(const Texture& texture, int slice, const Device& device, Arguments& arguments) {
  Internals::backend(device).require_access(texture.memory);
  const std::vector<Shape> shapes = texture.format.planes(texture.size);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const auto [data, pitch, slice_pitch] = texture.planes[index];
    Surface surface{texture.format.type, shapes[index], {texture.memory, data, pitch, slice}};
    if (data == nullptr) fail("plane {} of a texture has no data", index);
    if (surface.rows.has_addresses()) {
      const std::size_t row = pitch != 0 ? pitch : surface.row_bytes();
      const std::size_t bytes = row * shapes[index][0];
      if (row < surface.row_bytes())
        fail("a texture's pitch is {} bytes, but a row takes {}", row, surface.row_bytes());
      if (slice_pitch != 0 && slice_pitch < bytes)
        fail("a texture's slice pitch is {} bytes, but a slice takes {}", slice_pitch, bytes);
      surface.rows = {texture.memory, static_cast<std::byte*>(data) + slice * std::max(slice_pitch, bytes),
                      pitch};
    }
    arguments.emplace_back(std::move(surface));
  }
}

std::optional<Tensor> as_frame(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.size() == 2) shape.push_back(1);
  const DataType type = tensor.type() == DataType::Bool      ? DataType::UInt8
                        : tensor.type() == DataType::Float64 ? DataType::Float32
                                                             : tensor.type();
  auto elements = std::make_shared<Tensor>(type == tensor.type() ? tensor : tensor.converted(type));
  Tensor frame(type, shape, {elements, elements->bytes().data()});
  if (!is_sample_type(type) || !has_frame_shape(frame)) return std::nullopt;
  if (tensor.type() == DataType::Bool) {
    for (std::uint8_t& sample : frame.values<std::uint8_t>()) sample *= 255;
  }
  return frame;
}

bool is_picture(const Tensor& tensor) {
  return (tensor.type() == DataType::UInt8 || tensor.type() == DataType::UInt16) && has_frame_shape(tensor);
}

}  // namespace impasto
