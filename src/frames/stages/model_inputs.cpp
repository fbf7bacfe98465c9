#include "frames/stages/model_inputs.h"

#include <algorithm>

#include "base/elements.h"
#include "frames/image/colour.h"
#include "frames/image/lab.h"
#include "frames/image/masks.h"
#include "frames/image/yuv.h"
#include "frames/signature/spare_channels.h"

namespace impasto {

ModelInputs::ModelInputs(FrameGraph& graph, const ModelUse& use, std::span<const ColourAlpha> frames)
    : graph_(graph), use_(use) {
  const Size size = frames[0].colour.size;
  const std::vector<ImageValue> spares = read_spare_channels(size);
  for (const auto& [colour, alpha] : frames) {
    ImageValue image = encoded_frame(colour);
    for (const ImageValue& spare : spares) image = graph.join_channels(image, spare);
    if (image.channels < use.signature.input.channels)
      image = graph.join_channels(image, encoded_alpha(alpha, size));
    pictures_.push_back(fitted(image));
  }
  for (const ExtraInput& extra : use.signature.extras) read_extra(extra, size);
}

NamedValues ModelInputs::bind(std::span<const ImageValue> pictures) const {
  const std::size_t frames = use_.signature.frame_count();
  NamedValues inputs = bind_frames(graph_, use_.signature, pictures.first(frames));
  for (std::size_t i = 0; i < extra_ports_.size(); ++i)
    inputs[extra_ports_[i].name] = graph_.to_port(pictures[frames + i], extra_ports_[i]);
  inputs.insert(untiled_inputs_.begin(), untiled_inputs_.end());
  return inputs;
}

ImageValue ModelInputs::encoded_colours(const ImageValue& colour, std::int64_t colours) {
  const ImageValue ordered = use_.options.bgr.value_or(false) ? graph_.reverse_channels(colour) : colour;
  return graph_.affine(colours == 1 ? graph_.mix(colour, luma_weights(graph_.formats().frame.pixels))
                                    : graph_.expand(ordered, 3, colour.size),
                       use_.signature.input_normalization.for_colours(colours).encoding(colours));
}

/// Normalises a frame's colours. A colouriser takes L or, if it has three channels, the grey of the same
/// lightness.
ImageValue ModelInputs::encoded_frame(const ImageValue& colour) {
  const ModelSignature& signature = use_.signature;
  if (signature.output_kind != OutputKind::LabChroma) return encoded_colours(colour, signature.colours);
  const ImageValue light = convert_transfer(graph_, colour, use_.is_linear(), true);
  return encoded_colours(signature.colours == 1
                             ? graph_.affine(lightness(graph_, light), kWhite / kWhiteLightness)
                             : convert_transfer(graph_, luminance(graph_, light), true, use_.is_linear()),
                         signature.colours);
}

/// Returns the fourth input channel. Only a model that outputs alpha is fed alpha. Others mostly use that
/// channel as a bias, and get 1.
ImageValue ModelInputs::encoded_alpha(const std::optional<ImageValue>& alpha, Size size) {
  if (!use_.signature.takes_alpha()) return graph_.filled(1, size);
  const Normalization plain{use_.signature.input_normalization.range};
  if (!alpha) return graph_.filled(plain.range.high, size);
  return graph_.affine(graph_.resize(*alpha, size, Interpolation::Linear), plain.encoding(1));
}

ImageValue ModelInputs::encoded_picture(const std::string& key, const Tensor& picture, std::int64_t channels,
                                        bool is_mask, DataType type) {
  const ColourAlpha decoded = graph_.picture(key, picture);
  if (is_mask)
    return graph_.affine(mask_of(graph_, decoded, mask_source(picture)),
                         Normalization::for_type(type).encoding(1));
  // Floats beside a linear frame are taken to be further layers of the same render.
  const bool is_linear = is_float(picture.type()) && graph_.formats().frame.pixels.linear;
  const ImageValue colour =
      encoded_colours(convert_transfer(graph_, decoded.colour, is_linear, use_.is_linear()),
                      std::min<std::int64_t>(channels, 3));
  return channels == 4 ? graph_.join_channels(colour, encoded_alpha(decoded.alpha, colour.size)) : colour;
}

std::vector<ImageValue> ModelInputs::read_spare_channels(Size size) {
  std::vector<ImageValue> parts;
  for (const SpareChannels& spare : spare_channels(use_.signature, use_.options)) {
    const std::string key = channel_key(use_.prefix, spare.first);
    const ImageValue part =
        spare.picture
            ? encoded_picture(key, *spare.picture, spare.count, spare.count == 1, use_.signature.input.type)
            : graph_.expand({graph_.parameter(key, scalar_tensor(spare.number))}, 1, size);
    parts.push_back(graph_.resize(part, size, Interpolation::Linear));
  }
  return parts;
}

void ModelInputs::read_extra(const ExtraInput& extra, Size size) {
  const std::string key = input_key(use_.prefix, extra.name);
  if (!extra.port) {
    untiled_inputs_[extra.name] = graph_.parameter(key, extra.value);
    return;
  }
  const ImagePort& port = *extra.port;
  const bool is_mask =
      port.channels == 1 && (use_.signature.colours == 3 || mask_source(extra.value) != MaskSource::Luma);
  const ImageValue image = graph_.resize(encoded_picture(key, extra.value, port.channels, is_mask, port.type),
                                         extra.size_for(size), Interpolation::Linear);
  if (extra.follows_frame) {
    pictures_.push_back(fitted(image));
    extra_ports_.push_back(port);
  } else {
    untiled_inputs_[extra.name] = graph_.to_port(image, port);
  }
}

ImageValue ModelInputs::fitted(const ImageValue& image) {
  const InputFit& fit = use_.strategy.fit;
  if (fit.resized) return graph_.resize(image, fit.size, Interpolation::Linear);
  // ONNX's reflection padding must be narrower than the image.
  const bool reflects = fit.size.width - fit.pad_before < 2 * image.size.width &&
                        fit.size.height - fit.pad_before < 2 * image.size.height;
  return graph_.pad(image, fit.pad_before, fit.size,
                    use_.options.wrap ? "wrap"
                    : reflects        ? "reflect"
                                      : "edge");
}

}  // namespace impasto
