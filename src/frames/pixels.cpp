#include "frames/pixels.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/yuv.h"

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

Planes decode(GraphWriter& writer, const Planes& codes, const PixelFormat& format, Sample sample) {
  const Coding coding(format, sample);
  return writer.affine(codes, 1 / (coding.gain * coding.shift), -coding.offset / coding.gain);
}

/// `to_port` rounds, and clamps to the type.
Planes encode(GraphWriter& writer, const Planes& levels, const PixelFormat& format, Sample sample) {
  const Coding coding(format, sample);
  Planes codes = writer.affine(levels, coding.gain, coding.offset);
  if (format.bits == 0 || format.bits == 8 * static_cast<int>(size_of(format.type))) return codes;
  const Planes held = writer.clamp(codes, 0, coding.highest);
  return coding.shift == 1 ? held : writer.affine(writer.apply("Round", held), coding.shift);
}

Layers read_yuv(GraphWriter& writer, const std::vector<Planes>& planes, const PixelFormat& format) {
  const Planes chroma =
      format.layout == Layout::YuvPairs ? planes[1] : writer.join_channels(planes[1], planes[2]);
  const Yuv yuv{decode(writer, planes[0], format, Sample::Colour),
                decode(writer, chroma, format, Sample::Chroma)};
  Layers layers{to_rgb(writer, yuv, format)};
  if (has_alpha(format)) layers.alpha = decode(writer, planes[3], format, Sample::Alpha);
  return layers;
}

Layers read_packed(GraphWriter& writer, const Planes& plane, const PixelFormat& format) {
  const std::int64_t colours = std::min(plane.channels, colours_of(format));
  Layers layers{decode(writer, writer.channels(plane, 0, colours), format, Sample::Colour)};
  if (format.limited) layers.colour = writer.clamp(layers.colour, 0, kWhite);
  if (format.layout == Layout::Bgra) layers.colour = writer.reverse_channels(layers.colour);
  if (format.layout == Layout::Rg)
    layers.colour = writer.join_channels(layers.colour, writer.flat(0, plane.size));
  if (has_alpha(format))
    layers.alpha = decode(writer, writer.channels(plane, colours, 1), format, Sample::Alpha);
  return layers;
}

std::vector<Planes> yuv_codes(GraphWriter& writer, const Layers& picture, const PixelFormat& format) {
  const Yuv yuv = to_yuv(writer, picture.colour, format);
  const auto chroma = [&](std::int64_t first, std::int64_t count) {
    return encode(writer, writer.channels(yuv.chroma, first, count), format, Sample::Chroma);
  };
  const Planes luma = encode(writer, yuv.luma, format, Sample::Colour);
  if (format.layout == Layout::YuvPairs) return {luma, chroma(0, 2)};
  if (format.layout == Layout::Yuv) return {luma, chroma(0, 1), chroma(1, 1)};
  return {luma, chroma(0, 1), chroma(1, 1), encode(writer, *picture.alpha, format, Sample::Alpha)};
}

Planes packed_codes(GraphWriter& writer, const Layers& picture, const PixelFormat& format) {
  const Size size = picture.colour.size;
  const std::int64_t samples = format.planes(size)[0][2];
  Planes colour = colours_of(format) == 1 ? writer.mix(picture.colour, luma_weights(format)) : picture.colour;
  if (format.limited) colour = writer.clamp(colour, 0, kWhite);
  colour = writer.expand(encode(writer, colour, format, Sample::Colour), colours_of(format), size);
  if (format.layout == Layout::Bgra) colour = writer.reverse_channels(colour);
  if (format.layout == Layout::RgbPlanes) return colour;
  if (samples <= colour.channels) return writer.channels(colour, 0, samples);
  return writer.join_channels(colour, encode(writer, *picture.alpha, format, Sample::Alpha));
}

std::vector<Planes> codes_of(GraphWriter& writer, const Layers& picture, const PixelFormat& format) {
  if (is_yuv(format)) return yuv_codes(writer, picture, format);
  const Planes codes = packed_codes(writer, picture, format);
  if (format.layout != Layout::RgbPlanes) return {codes};
  return {writer.channels(codes, 0, 1), writer.channels(codes, 1, 1), writer.channels(codes, 2, 1)};
}

}  // namespace

Layers read_pixels(GraphWriter& writer, const std::string& name, const TextureFormat& format) {
  std::vector<Planes> planes;
  for (const Shape& shape : format.pixels.planes(format.size)) {
    const Port port =
        plane_port(fmt::format("impasto.frames/{}/{}", name, planes.size()), format.pixels.type, shape);
    writer.input(port);
    planes.push_back(writer.from_port(port));
  }
  if (format.pixels.layout == Layout::RgbPlanes)
    planes = {writer.join_channels(writer.join_channels(planes[0], planes[1]), planes[2])};
  Layers layers = is_yuv(format.pixels) ? read_yuv(writer, planes, format.pixels)
                                        : read_packed(writer, planes[0], format.pixels);
  const auto upright = [&](const Planes& stored) {
    return writer.turn(format.bottom_up ? writer.reverse_rows(stored) : stored, format.quarter_turns);
  };
  layers.colour = upright(layers.colour);
  if (layers.alpha) layers.alpha = upright(*layers.alpha);
  return layers;
}

Planes as_stored(GraphWriter& writer, const Planes& planes, const TextureFormat& format) {
  const Planes turned = writer.turn(planes, -format.quarter_turns);
  return format.bottom_up ? writer.reverse_rows(turned) : turned;
}

void write_pixels(GraphWriter& writer, const Layers& picture, const TextureFormat& format) {
  const PixelFormat& pixels = format.pixels;
  const bool keeps_alpha = picture.alpha && has_alpha(pixels);
  const Layers stored{
      as_stored(writer, picture.colour, format),
      keeps_alpha ? as_stored(writer, *picture.alpha, format) : writer.flat(kWhite, format.size)};
  for (const Planes& codes : codes_of(writer, stored, pixels)) {
    const Port port = plane_port("", pixels.type, {codes.size.height, codes.size.width, codes.channels});
    writer.output(writer.to_port(codes, port), port.type);
  }
}

bool takes_shade(const PixelFormat& format) {
  return (format.layout == Layout::Rgba || format.layout == Layout::Bgra) && !format.limited &&
         format.bits == 0;
}

void write_shaded(GraphWriter& writer, const Planes& colour, const Planes& shade,
                  const TextureFormat& format) {
  const Planes stored = as_stored(writer, colour, format);
  const Planes codes = packed_codes(writer, {stored, writer.flat(kWhite, stored.size)}, format.pixels);
  const Planes factors = writer.join_channels(writer.expand(as_stored(writer, shade, format), 3, stored.size),
                                              writer.flat(1, stored.size));
  const bool enlarges = format.size.width >= stored.size.width && format.size.height >= stored.size.height;
  const Planes both = writer.resize(writer.join_channels(codes, factors), format.size,
                                    enlarges ? Interpolation::Sampled : Interpolation::Linear);
  writer.output(writer.node("Squeeze", {writer.node("impasto.Shade", {both.name}), writer.integers({0})}),
                DataType::UInt8);
}

}  // namespace impasto
