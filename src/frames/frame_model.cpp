#include "frames/frame_model.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/shape.h"
#include "frames/detection/behaviour.h"
#include "frames/detection/detect.h"
#include "frames/image/masks.h"
#include "frames/signature/spare_channels.h"
#include "frames/stages/stages.h"

namespace impasto {
namespace {

ParameterChange picture_change(std::string key, const Tensor& old_picture, const Tensor& picture) {
  return {std::move(key), picture, mask_source(picture) != mask_source(old_picture)};
}

/// Returns whether the result has alpha even if the frame has none.
bool cuts_out(const ModelSignature& signature, const FrameOptions& options) {
  return options.mask_as_alpha || (signature.gives_alpha() && !signature.takes_alpha());
}

/// Returns the result's pixel layout. `stays_grey` means that the frame is grey and the model adds no colour.
Layout result_layout(const ModelSignature& signature, const FrameOptions& options, const PixelFormat& frame,
                     bool stays_grey) {
  const bool keeps_alpha = cuts_out(signature, options) || (signature.gives_picture() && has_alpha(frame));
  if (is_yuv(frame))
    return keeps_alpha ? Layout::Yuva : frame.layout == Layout::Yuva ? Layout::Yuv : frame.layout;
  const bool keeps_colours = signature.output_kind == OutputKind::Luma || options.mask_as_alpha || stays_grey;
  const bool is_grey = !options.lut && (keeps_colours ? colours_of(frame) == 1 : signature.gives_mask());
  if (is_grey) return keeps_alpha ? Layout::GreyAlpha : Layout::Grey;
  // A cut-out needs more than two bits of alpha.
  if (has_bit_fields(frame) && !cuts_out(signature, options)) return frame.layout;
  if (frame.layout == Layout::Bgra || (frame.layout == Layout::Rgba && frame.opaque)) return frame.layout;
  return keeps_alpha ? Layout::Rgba : frame.layout == Layout::RgbPlanes ? frame.layout : Layout::Rgb;
}

}  // namespace

void check_adjustments(double saturation, double hue, double contrast) {
  if (!std::isfinite(saturation + hue + contrast) || saturation < 0 || contrast < 0)
    fail("saturation and contrast are numbers from 0 up, and the hue is any number");
}

FrameModel::FrameModel(Model model, FrameOptions options, const Device& device)
    : model_(std::move(model)),
      options_(with_metadata(std::move(options), model_.info())),
      signature_(detect_signature(model_, options_, device)),
      trials_(model_, signature_, options_, device) {
  for (const ExtraInput& extra : signature_.extras) {
    if (extra.is_missing()) fail_for_missing_picture(extra.name);
  }
  if (options_.stacked_frames && signature_.frame_count() == 1)
    fail("the model takes {}, so it has no stacked frames", signature_.takes());
  spare_channels(signature_, options_);  // This throws if a spare channel is unset.
}

bool FrameModel::has_state() const {
  return !signature_.states.empty() || (signature_.output_kind == OutputKind::Depth && options_.steady);
}

bool FrameModel::stays_grey(const PixelFormat& frame) {
  if (colours_of(frame) != 1 || signature_.output_kind != OutputKind::Colour) return false;
  if (!adds_colour_) adds_colour_ = detection::adds_colour(trials_);
  return !*adds_colour_;
}

Texture FrameModel::result_for(const Texture& frame, bool sees_frame) {
  SizeRule size_rule = signature_.size_rule;
  if (options_.mask_as_alpha || signature_.output_kind == OutputKind::LabChroma) size_rule = {};
  Texture result{frame.format,
                 size_rule.scaled(format_of(frame).upright_size()),
                 {},
                 frame.memory,
                 1,
                 frame.bottom_up,
                 frame.quarter_turns};
  result.size = result.upright_size();
  result.format = with_layout(frame.format, result_layout(signature_, options_, frame.format,
                                                          sees_frame && stays_grey(frame.format)));
  result.format.opaque = frame.format.opaque && !cuts_out(signature_, options_);
  return result;
}

ExtraInput& FrameModel::extra_named(const std::string& name) {
  const auto found = std::ranges::find(signature_.extras, name, &ExtraInput::name);
  if (found == signature_.extras.end())
    fail("the model has no input '{}' beside its frames and states; it has {}", name,
         describe_tensors(model_.info().inputs));
  return *found;
}

ExtraInput FrameModel::extra_with(const std::string& name, const Tensor& value) const {
  return make_extra_input(*std::ranges::find(model_.info().inputs, name, &TensorInfo::name), &value,
                          signature_.input);
}

bool FrameModel::decides_shapes(const std::string& input) {
  if (!shape_inputs_)
    shape_inputs_ = lowered_at(model_, signature_, signature_.size_rule.base_size).pinned_inputs;
  return std::ranges::any_of(*shape_inputs_,
                             [&](int index) { return model_.info().inputs[index].name == input; });
}

ParameterChange FrameModel::change_for_input(const std::string& name, const Tensor& value) {
  const ExtraInput& old = extra_named(name);
  const ExtraInput next = extra_with(name, value);
  if (old.port && next.port) return picture_change(input_key("", name), old.value, next.value);
  if (old.port || next.port || next.value.shape() != old.value.shape())
    fail("the input '{}' started as {}, and must stay so", name,
         old.port ? "a picture" : "a tensor of " + to_string(old.value.shape()));
  if (decides_shapes(name))
    fail("the input '{}' decides the model's shapes, so it cannot change between frames", name);
  return {input_key("", name), next.value};
}

void FrameModel::set_input(const std::string& name, const Tensor& value) {
  extra_named(name) = extra_with(name, value);
}

std::vector<ParameterChange> FrameModel::changes_for_channel(std::int64_t channel,
                                                             const Tensor& value) const {
  if (!options_.channels.contains(channel))
    fail("channel {} was not given by its own number at the start, so it cannot change by that number",
         channel);
  FrameOptions changed{.channels = options_.channels};
  changed.channels[channel] = value;
  const std::vector<SpareChannels> old = spare_channels(signature_, options_);
  const auto following = changed.channels.upper_bound(channel);
  std::vector<ParameterChange> changes;
  for (const SpareChannels& next : spare_channels(signature_, changed)) {
    if (next.first < channel || (following != changed.channels.end() && next.first >= following->first))
      continue;
    const auto before = std::ranges::find(old, next.first, &SpareChannels::first);
    if (before == old.end() || before->picture.has_value() != next.picture.has_value())
      fail("channel {} cannot change between numbers and a picture", channel);
    std::string key = channel_key("", next.first);
    changes.push_back(next.picture ? picture_change(std::move(key), *before->picture, *next.picture)
                                   : ParameterChange{std::move(key), scalar_tensor(next.number)});
  }
  return changes;
}

}  // namespace impasto
