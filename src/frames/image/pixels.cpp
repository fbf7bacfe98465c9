#include "frames/image/pixels.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/image/yuv.h"

namespace impasto {
namespace {

enum class Sample : std::uint8_t { Colour, Chroma, Alpha };

/// How levels become the codes of a format.
struct Coding {
  Coding(const PixelFormat& format, Sample sample) {
    if (is_float(format.type)) return;
    const int bits = bits_of(format);
    const double step = std::exp2(bits - 8);  // Of one code of 8 bits.
    const bool is_chroma = sample == Sample::Chroma;
    const bool is_limited = format.limited && sample != Sample::Alpha;
    highest = std::exp2(bits) - 1;
    gain = (is_limited ? (is_chroma ? 224 : 219) * step : highest) / kWhite;
    offset = is_chroma ? 128 * step : is_limited ? 16 * step : 0;
    if (format.layout == Layout::YuvPairs)
      shift = std::exp2(8 * static_cast<int>(size_of(format.type)) - bits);
  }

  double gain = 1 / kWhite;
  double offset = 0;
  double highest = 0;
  double shift = 1;  ///< The factor that moves a code to the high bits.
};

ImageValue decode(ImageBuilder& builder, const ImageValue& codes, const PixelFormat& format, Sample sample) {
  const Coding coding(format, sample);
  return builder.affine(codes, 1 / (coding.gain * coding.shift), -coding.offset / coding.gain);
}

/// `to_port` rounds, and clamps to the type.
ImageValue encode(ImageBuilder& builder, const ImageValue& levels, const PixelFormat& format, Sample sample) {
  const Coding coding(format, sample);
  ImageValue codes = builder.affine(levels, coding.gain, coding.offset);
  if (format.bits == 0 || format.bits == 8 * static_cast<int>(size_of(format.type))) return codes;
  const ImageValue held = builder.clamp(codes, 0, coding.highest);
  return coding.shift == 1 ? held : builder.affine(builder.apply("Round", held), coding.shift);
}

ColourAlpha read_yuv(ImageBuilder& builder, const std::vector<ImageValue>& planes,
                     const PixelFormat& format) {
  const ImageValue chroma =
      format.layout == Layout::YuvPairs ? planes[1] : builder.join_channels(planes[1], planes[2]);
  const Yuv yuv{decode(builder, planes[0], format, Sample::Colour),
                decode(builder, chroma, format, Sample::Chroma)};
  ColourAlpha layers{to_rgb(builder, yuv, format)};
  if (has_alpha(format)) layers.alpha = decode(builder, planes[3], format, Sample::Alpha);
  return layers;
}

ColourAlpha read_packed(ImageBuilder& builder, const ImageValue& plane, const PixelFormat& format) {
  const std::int64_t colours = std::min(plane.channels, colours_of(format));
  ColourAlpha layers{decode(builder, builder.channels(plane, 0, colours), format, Sample::Colour)};
  if (format.limited) layers.colour = builder.clamp(layers.colour, 0, kWhite);
  if (format.layout == Layout::Bgra) layers.colour = builder.reverse_channels(layers.colour);
  if (format.layout == Layout::Rg)
    layers.colour = builder.join_channels(layers.colour, builder.flat(0, plane.size));
  if (has_alpha(format))
    layers.alpha = decode(builder, builder.channels(plane, colours, 1), format, Sample::Alpha);
  return layers;
}

std::vector<ImageValue> yuv_codes(ImageBuilder& builder, const ColourAlpha& picture,
                                  const PixelFormat& format) {
  const Yuv yuv = to_yuv(builder, picture.colour, format);
  const auto chroma = [&](std::int64_t first, std::int64_t count) {
    return encode(builder, builder.channels(yuv.chroma, first, count), format, Sample::Chroma);
  };
  const ImageValue luma = encode(builder, yuv.luma, format, Sample::Colour);
  if (format.layout == Layout::YuvPairs) return {luma, chroma(0, 2)};
  if (format.layout == Layout::Yuv) return {luma, chroma(0, 1), chroma(1, 1)};
  return {luma, chroma(0, 1), chroma(1, 1), encode(builder, *picture.alpha, format, Sample::Alpha)};
}

ImageValue packed_codes(ImageBuilder& builder, const ColourAlpha& picture, const PixelFormat& format) {
  const Size size = picture.colour.size;
  const std::int64_t samples = format.planes(size)[0][2];
  ImageValue colour =
      colours_of(format) == 1 ? builder.mix(picture.colour, luma_weights(format)) : picture.colour;
  if (format.limited) colour = builder.clamp(colour, 0, kWhite);
  colour = builder.expand(encode(builder, colour, format, Sample::Colour), colours_of(format), size);
  if (format.layout == Layout::Bgra) colour = builder.reverse_channels(colour);
  if (format.layout == Layout::RgbPlanes) return colour;
  if (samples <= colour.channels) return builder.channels(colour, 0, samples);
  return builder.join_channels(colour, encode(builder, *picture.alpha, format, Sample::Alpha));
}

std::vector<ImageValue> codes_of(ImageBuilder& builder, const ColourAlpha& picture,
                                 const PixelFormat& format) {
  if (is_yuv(format)) return yuv_codes(builder, picture, format);
  const ImageValue codes = packed_codes(builder, picture, format);
  if (format.layout != Layout::RgbPlanes) return {codes};
  return {builder.channels(codes, 0, 1), builder.channels(codes, 1, 1), builder.channels(codes, 2, 1)};
}

}  // namespace

ColourAlpha read_pixels(ImageBuilder& builder, const TextureFormat& format) {
  std::vector<ImageValue> planes;
  for (const Shape& shape : format.pixels.planes(format.size)) {
    const GraphValue plane = builder.input({builder.fresh_name("plane"), format.pixels.type, shape});
    planes.push_back(builder.from_port(plane, plane_port(plane.type, shape)));
  }
  if (format.pixels.layout == Layout::RgbPlanes)
    planes = {builder.join_channels(builder.join_channels(planes[0], planes[1]), planes[2])};
  ColourAlpha layers = is_yuv(format.pixels) ? read_yuv(builder, planes, format.pixels)
                                             : read_packed(builder, planes[0], format.pixels);
  const auto upright = [&](const ImageValue& stored) {
    return builder.turn(format.bottom_up ? builder.reverse_rows(stored) : stored, format.quarter_turns);
  };
  layers.colour = upright(layers.colour);
  if (layers.alpha) layers.alpha = upright(*layers.alpha);
  return layers;
}

ImageValue as_stored(ImageBuilder& builder, const ImageValue& planes, const TextureFormat& format) {
  const ImageValue turned = builder.turn(planes, -format.quarter_turns);
  return format.bottom_up ? builder.reverse_rows(turned) : turned;
}

void write_pixels(ImageBuilder& builder, const ColourAlpha& picture, const TextureFormat& format) {
  const PixelFormat& pixels = format.pixels;
  const bool keeps_alpha = picture.alpha && has_alpha(pixels);
  const ColourAlpha stored{
      as_stored(builder, picture.colour, format),
      keeps_alpha ? as_stored(builder, *picture.alpha, format) : builder.flat(kWhite, format.size)};
  for (const ImageValue& codes : codes_of(builder, stored, pixels)) {
    const Port port = plane_port(pixels.type, {codes.size.height, codes.size.width, codes.channels});
    builder.output(builder.to_port(codes, port));
  }
}

bool takes_shade(const PixelFormat& format) {
  return (format.layout == Layout::Rgba || format.layout == Layout::Bgra) && !format.limited &&
         format.bits == 0;
}

void write_shaded(ImageBuilder& builder, const ImageValue& colour, const ImageValue& shade,
                  const TextureFormat& format) {
  const ImageValue stored = as_stored(builder, colour, format);
  const ImageValue codes = packed_codes(builder, {stored, builder.flat(kWhite, stored.size)}, format.pixels);
  const ImageValue factors = builder.join_channels(
      builder.expand(as_stored(builder, shade, format), 3, stored.size), builder.flat(1, stored.size));
  const bool enlarges = format.size.width >= stored.size.width && format.size.height >= stored.size.height;
  const ImageValue both = builder.resize(builder.join_channels(codes, factors), format.size,
                                         enlarges ? Interpolation::Sampled : Interpolation::Linear);
  const GraphValue bytes =
      builder.node("Squeeze", {builder.node("impasto.Shade", {both}), builder.integers({0})});
  builder.output({bytes.name, DataType::UInt8});
}

}  // namespace impasto
