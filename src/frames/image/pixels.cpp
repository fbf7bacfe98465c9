#include "frames/image/pixels.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/image/bit_fields.h"
#include "frames/image/yuv.h"

namespace impasto {
namespace {

enum class SampleKind : std::uint8_t { Colour, Chroma, Alpha };

/// The mapping from 0..255 to a format's code values, which is `(value * gain + offset) * shift`.
struct SampleCoding {
  SampleCoding(const PixelFormat& format, SampleKind sample) {
    if (is_float(format.type)) return;
    const int bits = bits_of(format);
    const double step = std::exp2(bits - 8);  // This is the size of one 8-bit step at this bit depth.
    const bool is_chroma = sample == SampleKind::Chroma;
    const bool is_limited = format.limited && sample != SampleKind::Alpha;
    max_code = std::exp2(bits) - 1;
    gain = (is_limited ? (is_chroma ? 224 : 219) * step : max_code) / kWhite;
    offset = is_chroma ? 128 * step : is_limited ? 16 * step : 0;
    if (format.layout == Layout::YuvPairs)
      shift = std::exp2(8 * static_cast<int>(size_of(format.type)) - bits);
  }

  double gain = 1 / kWhite;
  double offset = 0;
  double max_code = 0;
  double shift = 1;  ///< The factor that moves a code to the high bits.
};

ImageValue decode(ImageBuilder& builder, const ImageValue& codes, const PixelFormat& format,
                  SampleKind sample) {
  const SampleCoding coding(format, sample);
  return builder.affine(codes, 1 / (coding.gain * coding.shift), -coding.offset / coding.gain);
}

/// Converts 0..255 to code values. Rounding and clamping to the full range of the type are left to `to_port`.
ImageValue encode(ImageBuilder& builder, const ImageValue& image, const PixelFormat& format,
                  SampleKind sample) {
  const SampleCoding coding(format, sample);
  ImageValue codes = builder.affine(image, coding.gain, coding.offset);
  if (format.bits == 0 || format.bits == 8 * static_cast<int>(size_of(format.type))) return codes;
  const ImageValue clamped = builder.clamp(codes, 0, coding.max_code);
  return coding.shift == 1 ? clamped : builder.affine(builder.apply("Round", clamped), coding.shift);
}

ColourAlpha read_yuv(ImageBuilder& builder, const std::vector<ImageValue>& planes,
                     const PixelFormat& format) {
  const ImageValue chroma =
      format.layout == Layout::YuvPairs ? planes[1] : builder.join_channels(planes[1], planes[2]);
  const Yuv yuv{decode(builder, planes[0], format, SampleKind::Colour),
                decode(builder, chroma, format, SampleKind::Chroma)};
  ColourAlpha picture{to_rgb(builder, yuv, format)};
  if (has_alpha(format)) picture.alpha = decode(builder, planes[3], format, SampleKind::Alpha);
  return picture;
}

ColourAlpha read_packed(ImageBuilder& builder, const ImageValue& plane, const PixelFormat& format) {
  const std::int64_t colours = std::min(plane.channels, colours_of(format));
  ColourAlpha picture{decode(builder, builder.channels(plane, 0, colours), format, SampleKind::Colour)};
  if (format.limited) picture.colour = builder.clamp(picture.colour, 0, kWhite);
  if (format.layout == Layout::Bgra) picture.colour = builder.reverse_channels(picture.colour);
  if (format.layout == Layout::Rg)
    picture.colour = builder.join_channels(picture.colour, builder.filled(0, plane.size));
  if (has_alpha(format))
    picture.alpha = decode(builder, builder.channels(plane, colours, 1), format, SampleKind::Alpha);
  return picture;
}

std::vector<ImageValue> yuv_codes(ImageBuilder& builder, const ColourAlpha& picture,
                                  const PixelFormat& format) {
  const Yuv yuv = to_yuv(builder, picture.colour, format);
  const auto chroma = [&](std::int64_t first, std::int64_t count) {
    return encode(builder, builder.channels(yuv.chroma, first, count), format, SampleKind::Chroma);
  };
  const ImageValue luma = encode(builder, yuv.luma, format, SampleKind::Colour);
  if (format.layout == Layout::YuvPairs) return {luma, chroma(0, 2)};
  if (format.layout == Layout::Yuv) return {luma, chroma(0, 1), chroma(1, 1)};
  return {luma, chroma(0, 1), chroma(1, 1), encode(builder, *picture.alpha, format, SampleKind::Alpha)};
}

ImageValue packed_codes(ImageBuilder& builder, const ColourAlpha& picture, const PixelFormat& format) {
  const Size size = picture.colour.size;
  const std::int64_t samples = format.planes(size)[0][2];
  ImageValue colour =
      colours_of(format) == 1 ? builder.mix(picture.colour, luma_weights(format)) : picture.colour;
  if (format.limited) colour = builder.clamp(colour, 0, kWhite);
  colour = builder.expand(encode(builder, colour, format, SampleKind::Colour), colours_of(format), size);
  if (format.layout == Layout::Bgra) colour = builder.reverse_channels(colour);
  if (format.layout == Layout::RgbPlanes) return colour;
  if (samples <= colour.channels) return builder.channels(colour, 0, samples);
  return builder.join_channels(colour, encode(builder, *picture.alpha, format, SampleKind::Alpha));
}

std::vector<ImageValue> codes_of(ImageBuilder& builder, const ColourAlpha& picture,
                                 const PixelFormat& format) {
  if (is_yuv(format)) return yuv_codes(builder, picture, format);
  const ImageValue codes = packed_codes(builder, picture, format);
  if (format.layout != Layout::RgbPlanes) return {codes};
  return {builder.channels(codes, 0, 1), builder.channels(codes, 1, 1), builder.channels(codes, 2, 1)};
}

ColourAlpha read_planes(ImageBuilder& builder, const PixelFormat& format, Size size) {
  std::vector<ImageValue> planes;
  for (const Shape& shape : format.planes(size)) {
    const GraphValue plane = builder.input({builder.fresh_name("plane"), format.type, shape});
    if (has_bit_fields(format)) return unpack_bit_fields(builder, plane, format, size);
    planes.push_back(builder.from_port(plane, plane_port(plane.type, shape)));
  }
  if (format.layout == Layout::RgbPlanes)
    planes = {builder.join_channels(builder.join_channels(planes[0], planes[1]), planes[2])};
  return is_yuv(format) ? read_yuv(builder, planes, format) : read_packed(builder, planes[0], format);
}

}  // namespace

ColourAlpha read_pixels(ImageBuilder& builder, const TextureFormat& format) {
  ColourAlpha picture = read_planes(builder, format.pixels, format.size);
  const auto upright = [&](const ImageValue& stored) {
    return builder.rotate(format.bottom_up ? builder.reverse_rows(stored) : stored, format.quarter_turns);
  };
  if (picture.alpha && format.pixels.premultiplied) {
    constexpr double kMinCoverage = 1e-3;
    const GraphValue coverage =
        builder.node("Max", {builder.affine(*picture.alpha, 1 / kWhite), builder.number(kMinCoverage)});
    picture.colour = builder.apply("Div", picture.colour, {coverage});
  }
  picture.colour = upright(picture.colour);
  if (picture.alpha) picture.alpha = upright(*picture.alpha);
  return picture;
}

ImageValue as_stored(ImageBuilder& builder, const ImageValue& image, const TextureFormat& format) {
  const ImageValue rotated = builder.rotate(image, -format.quarter_turns);
  return format.bottom_up ? builder.reverse_rows(rotated) : rotated;
}

void write_pixels(ImageBuilder& builder, const ColourAlpha& picture, const TextureFormat& format) {
  const PixelFormat& pixels = format.pixels;
  const bool keeps_alpha = picture.alpha && has_alpha(pixels);
  const ImageValue colour =
      keeps_alpha && pixels.premultiplied
          ? builder.apply("Mul", picture.colour, {builder.affine(*picture.alpha, 1 / kWhite)})
          : picture.colour;
  const ColourAlpha stored{
      as_stored(builder, colour, format),
      keeps_alpha ? as_stored(builder, *picture.alpha, format) : builder.filled(kWhite, format.size)};
  if (has_bit_fields(pixels)) {
    return builder.output(
        pack_bit_fields(builder, {builder.expand(stored.colour, 3, format.size), stored.alpha}, pixels));
  }
  for (const ImageValue& codes : codes_of(builder, stored, pixels)) {
    const ImagePort port = plane_port(pixels.type, {codes.size.height, codes.size.width, codes.channels});
    builder.output(builder.to_port(codes, port));
  }
}

bool supports_shade(const PixelFormat& format) {
  return (format.layout == Layout::Rgba || format.layout == Layout::Bgra) && !format.limited &&
         format.bits == 0;
}

void write_shaded(ImageBuilder& builder, const ImageValue& colour, const ImageValue& shade,
                  const TextureFormat& format) {
  const ImageValue stored = as_stored(builder, colour, format);
  const ImageValue codes =
      packed_codes(builder, {stored, builder.filled(kWhite, stored.size)}, format.pixels);
  const ImageValue factors = builder.join_channels(
      builder.expand(as_stored(builder, shade, format), 3, stored.size), builder.filled(1, stored.size));
  const bool enlarges = format.size.width >= stored.size.width && format.size.height >= stored.size.height;
  const ImageValue both = builder.resize(builder.join_channels(codes, factors), format.size,
                                         enlarges ? Interpolation::Sampled : Interpolation::Linear);
  const GraphValue bytes =
      builder.node("Squeeze", {builder.node("impasto.Shade", {both}), builder.integers({0})});
  builder.output({bytes.name, DataType::UInt8});
}

}  // namespace impasto
