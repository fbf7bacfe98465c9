#include "frames/feeder.h"

#include "base/elements.h"
#include "base/fail.h"
#include "frames/alpha.h"
#include "frames/colour.h"
#include "frames/lab.h"
#include "frames/masks.h"
#include "frames/pixels.h"
#include "frames/spare_channels.h"
#include "frames/yuv.h"

namespace impasto {

/// One bad pixel would spread over the picture, and live on in a state. Infinity becomes white or black.
Planes Feeder::mended(const Planes& levels) {
  constexpr double kLargest = 1e30;
  const Planes is_sound = writer_.apply("Less", writer_.apply("Abs", levels), {writer_.number(kLargest)});
  const Planes damage = writer_.apply("Where", is_sound, {writer_.number(0), writer_.number(1)});
  damage_.push_back(writer_.node("ReduceMax", {as_stored(writer_, damage, wrapping_.formats.result).name}));
  const std::string is_bright = writer_.node("Greater", {levels.name, writer_.number(0)});
  return writer_.apply(
      "Where", is_sound,
      {levels.name, writer_.node("Where", {is_bright, writer_.number(kWhite), writer_.number(0)})});
}

FedFrame Feeder::read_frame(int index) {
  const TextureFormat& format = wrapping_.formats.frame;
  Layers layers = read_pixels(writer_, fmt::format("frame{}", index), format);
  if (is_float(format.pixels.type)) {
    layers.colour = mended(layers.colour);
    if (layers.alpha) layers.alpha = mended(*layers.alpha);
  }
  layers.colour = with_transfer(writer_, layers.colour, format.pixels.linear, model_is_linear());
  const Planes shown =
      hides_colours_ ? spread_visible_colours(writer_, layers.colour, *layers.alpha) : layers.colour;
  const bool is_own = index == wrapping_.anatomy.frame_count() / 2;
  return {layers, shown,
          wrapping_.stage != nullptr ? wrapping_.stage->before_model(extension_, shown, is_own) : shown};
}

Layers Feeder::read_picture(const std::string& name, const Tensor& picture) {
  other_inputs_.emplace_back(picture);
  return read_pixels(writer_, name, format_of(Texture::of(picture)));
}

Planes Feeder::encoded_colours(const Planes& colour, std::int64_t colours) {
  const Planes ordered = wrapping_.options.bgr.value_or(false) ? writer_.reverse_channels(colour) : colour;
  return writer_.affine(colours == 1 ? writer_.mix(colour, luma_weights(wrapping_.formats.frame.pixels))
                                     : writer_.expand(ordered, 3, colour.size),
                        wrapping_.anatomy.input_values.for_colours(colours).encoding(colours));
}

/// A colouriser takes L or, if it has three channels, the grey of that lightness.
Planes Feeder::encoded_frame(const FedFrame& frame) {
  const Anatomy& anatomy = wrapping_.anatomy;
  if (anatomy.meaning != Meaning::LabChroma) return encoded_colours(frame.seen, anatomy.colours);
  const Planes light = with_transfer(writer_, frame.seen, model_is_linear(), true);
  return encoded_colours(anatomy.colours == 1
                             ? writer_.affine(lightness(writer_, light), kWhite / kWhiteLightness)
                             : with_transfer(writer_, luminance(writer_, light), true, model_is_linear()),
                         anatomy.colours);
}

/// Only a model that gives alpha takes it. Others that have a fourth channel mostly use it as a bias.
Planes Feeder::encoded_alpha(const std::optional<Planes>& alpha, Size size) {
  if (!wrapping_.anatomy.takes_alpha()) return writer_.flat(1, size);
  const Convention plain{wrapping_.anatomy.input_values.range};
  if (!alpha) return writer_.flat(plain.range.high, size);
  return writer_.affine(writer_.resize(*alpha, size, Interpolation::Linear), plain.encoding(1));
}

Planes Feeder::encoded_picture(const std::string& name, const Tensor& picture, std::int64_t channels,
                               bool is_mask, DataType type) {
  const Layers layers = read_picture(name, picture);
  if (is_mask)
    return writer_.affine(mask_of(writer_, layers, mask_source(picture)),
                          Convention::natural(type).encoding(1));
  const Planes colour = encoded_colours(with_transfer(writer_, layers.colour, false, model_is_linear()),
                                        std::min<std::int64_t>(channels, 3));
  return channels == 4 ? writer_.join_channels(colour, encoded_alpha(layers.alpha, colour.size)) : colour;
}

std::vector<Planes> Feeder::read_spare_channels() {
  const Size size = extension_.seen_size;
  std::vector<Planes> parts;
  for (const SpareChannels& spare : spare_channels(wrapping_.anatomy, wrapping_.options)) {
    const Planes part = spare.picture
                            ? encoded_picture(fmt::format("channel{}", parts.size()), *spare.picture,
                                              spare.count, spare.count == 1, wrapping_.anatomy.input.type)
                            : writer_.flat(spare.number, size);
    parts.push_back(writer_.resize(part, size, Interpolation::Linear));
  }
  return parts;
}

void Feeder::read_extra(const ExtraInput& extra) {
  if (!extra.port) {
    extension_.graph.constants[extra.name] = extra.value;
    return;
  }
  const Port& port = *extra.port;
  const bool is_mask =
      port.channels == 1 && (wrapping_.anatomy.colours == 3 || mask_source(extra.value) != MaskSource::Luma);
  const Planes planes =
      writer_.resize(encoded_picture("extra/" + extra.name, extra.value, port.channels, is_mask, port.type),
                     extra.size_beside(extension_.seen_size), Interpolation::Linear);
  if (!extra.follows_frame) return writer_.alias(writer_.to_port(planes, port), port.name);
  pictures_.push_back(fitted(planes));
  extra_ports_.push_back(port);
}

Planes Feeder::fitted(const Planes& planes) {
  const Fit& fit = wrapping_.placement.fit;
  if (fit.resized) return writer_.resize(planes, fit.size, Interpolation::Linear);
  // ONNX reflects no farther than the picture is wide.
  const bool reflects = fit.size.width - fit.before < 2 * planes.size.width &&
                        fit.size.height - fit.before < 2 * planes.size.height;
  return writer_.pad(planes, fit.before, fit.size,
                     wrapping_.options.wrap ? "wrap"
                     : reflects             ? "reflect"
                                            : "edge");
}

FedFrame Feeder::read() {
  const Anatomy& anatomy = wrapping_.anatomy;
  std::vector<FedFrame> frames;
  frames.reserve(anatomy.frame_count());
  for (int index = 0; index < anatomy.frame_count(); ++index) frames.push_back(read_frame(index));
  const std::vector<Planes> spares = read_spare_channels();
  for (const FedFrame& frame : frames) {
    Planes fed = encoded_frame(frame);
    for (const Planes& spare : spares) fed = writer_.join_channels(fed, spare);
    if (fed.channels < anatomy.input.channels)
      fed = writer_.join_channels(fed, encoded_alpha(frame.layers.alpha, fed.size));
    pictures_.push_back(fitted(fed));
  }
  for (const ExtraInput& extra : anatomy.extras) read_extra(extra);
  return frames[frames.size() / 2];
}

void Feeder::connect(std::span<const Planes> pictures) {
  const std::size_t frames = wrapping_.anatomy.frame_count();
  feed_frames(writer_, wrapping_.anatomy, pictures.first(frames));
  for (std::size_t i = 0; i < extra_ports_.size(); ++i)
    writer_.alias(writer_.to_port(pictures[frames + i], extra_ports_[i]), extra_ports_[i].name);
}

}  // namespace impasto
