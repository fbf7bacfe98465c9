#include "frames/notes.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/image/masks.h"
#include "frames/signature/spare_channels.h"

namespace impasto {
namespace {

std::string_view source_of(RangeSource range_source) {
  switch (range_source) {
    case RangeSource::Constants: return "the first constants";
    case RangeSource::BatchNormStats: return "the statistics of the first batch norm";
    case RangeSource::Backbone: return "the transformer backbone";
    case RangeSource::LastLayer: return "the last layer";
    default: return "trial runs";
  }
}

void explain_mask(const Tensor& picture, const std::string& place, std::vector<Note>& notes) {
  if (const MaskSource source = mask_source(picture); source != MaskSource::Luma) {
    notes.push_back({fmt::format("took the {} parts of the picture for {} as its mask",
                                 source == MaskSource::Alpha ? "opaque" : "transparent", place)});
  }
}

void explain_inputs(const ModelSignature& signature, const FrameOptions& options, std::vector<Note>& notes) {
  if (signature.range_source != RangeSource::Explicit) {
    notes.push_back({explain_values(signature, options), "range"});
  } else if (signature.restores_picture() && !options.out_range &&
             signature.output_normalization !=
                 signature.input_normalization.for_colours(signature.result_colours())) {
    notes.push_back(
        {fmt::format("found that the model gives {}", signature.output_normalization.name()), "out_range"});
  }
  if (options.channels.empty() && signature.has_optional_channel() && !signature.takes_alpha())
    notes.push_back({"fed 1 as the fourth channel", "channels"});
  for (const SpareChannels& spare : spare_channels(signature, options)) {
    if (spare.picture && spare.count == 1) explain_mask(*spare.picture, "a spare channel", notes);
  }
  for (const RecurrentState& state : signature.states) {
    notes.push_back({fmt::format("the input '{}' starts at 0, and then takes the last frame's '{}'",
                                 state.input.name, state.output),
                     "extra_inputs"});
  }
  for (const ExtraInput& extra : signature.extras) {
    if (extra.port && extra.port->channels == 1)
      explain_mask(extra.value, fmt::format("the input '{}'", extra.name), notes);
    if (!extra.is_default || extra.value.count() == 0) continue;
    const auto value = load_element<double>(extra.value.bytes().data(), extra.value.type(), 0);
    notes.push_back({fmt::format("assumed {} for the input '{}'", value, extra.name), "extra_inputs"});
  }
}

void explain_choice(const ModelInfo& model, const ModelSignature& signature, std::vector<Note>& notes) {
  const ImagePort& chosen = signature.output;
  std::string others;
  for (const TensorInfo& output : model.outputs) {
    if (std::ranges::count(signature.states, output.name, &RecurrentState::output) > 0) continue;
    if (output.name != chosen.name) others += fmt::format("{}'{}'", others.empty() ? "" : ", ", output.name);
  }
  if (signature.output_kind == OutputKind::Colour && signature.selected_channels.count < chosen.channels) {
    notes.push_back(
        {fmt::format("showed channels {}..{} of the {} in '{}'", signature.selected_channels.first + 1,
                     signature.selected_channels.first + signature.selected_channels.count, chosen.channels,
                     chosen.name),
         "output"});
  }
  if (!others.empty())
    notes.push_back({fmt::format("chose the output '{}' over {}", chosen.name, others), "output"});
}

void explain_result(const ModelSignature& signature, const FrameOptions& options, const PixelFormat& format,
                    std::vector<Note>& notes) {
  if (options.mask_as_alpha) return;
  switch (signature.output_kind) {
    case OutputKind::Colour:
    case OutputKind::LabChroma: break;
    case OutputKind::Luma:
      if (colours_of(format) == 3)
        notes.push_back({"the model works on luma alone, so the colour is interpolated"});
      break;
    case OutputKind::Logits:
      notes.push_back({"the result is logits, shown as grey after a sigmoid", "out_range"});
      break;
    case OutputKind::Mask:
    case OutputKind::Depth:
      notes.push_back({"the result has one channel, shown as grey", "mask_as_alpha"});
      break;
    case OutputKind::Probabilities:
    case OutputKind::TwoScores:
      notes.push_back({"the result has two classes; the second is shown as white",
                       signature.output_kind == OutputKind::TwoScores ? "lab" : ""});
      break;
    case OutputKind::ClassScores:
    case OutputKind::ClassIndex:
      notes.push_back({"the result is a map of classes, each shown as a colour",
                       signature.selected_channels.count > 1 ? "output" : ""});
      break;
  }
  if (has_alpha(format) && !signature.gives_picture()) notes.push_back({"ignored the picture's alpha"});
}

void explain_fit(const FitStrategy& strategy, std::vector<Note>& notes) {
  if (strategy.cause == FitStrategy::Cause::None) return;
  const std::string size = fmt::format("{}x{}", strategy.model_size().width, strategy.model_size().height);
  const std::string cause = strategy.cause == FitStrategy::Cause::FixedSize ? "the model takes only " + size
                            : strategy.cause == FitStrategy::Cause::DeclaredSize
                                ? "the model is made for " + size
                                : "the model has no exact tiles, and the memory suffices for " + size;
  notes.push_back({cause + (strategy.tile ? ", so the picture runs in blended tiles of that size"
                                          : ", so the picture is resized to that, and the result back"),
                   "fit"});
}

}  // namespace

std::string explain_values(const ModelSignature& signature, const FrameOptions& options) {
  const char* order = signature.colours == 3 ? options.bgr.value_or(false) ? "BGR" : "RGB"
                      : signature.output_kind == OutputKind::LabChroma ? "L"
                                                                       : "luma";
  std::string text = fmt::format("the model takes {} in {}", order, signature.input_normalization.name());
  const bool has_range = signature.gives_picture() || signature.output_kind == OutputKind::Mask;
  const Normalization usual =
      signature.restores_picture() ? signature.input_normalization : Normalization::unit();
  if (has_range && signature.output_normalization != usual)
    text += " and gives " + signature.output_normalization.name();
  if (signature.range_source == RangeSource::Explicit) return text;
  if (signature.range_source == RangeSource::Default) return "assumed that " + text;
  return fmt::format("found from {} that {}", source_of(signature.range_source), text);
}

std::vector<Note> explain(const ModelInfo& model, const ModelSignature& signature,
                          const FrameOptions& options, const FrameFormats& formats,
                          const FitStrategy& strategy) {
  std::vector<Note> notes;
  explain_inputs(signature, options, notes);
  if (formats.frame.pixels.linear && !options.linear)
    notes.push_back({"the picture is linear light, and the model sees it encoded as sRGB", "linear"});
  explain_fit(strategy, notes);
  if (options.output.empty()) explain_choice(model, signature, notes);
  explain_result(signature, options, formats.frame.pixels, notes);
  return notes;
}

}  // namespace impasto
