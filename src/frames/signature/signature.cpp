#include "frames/signature/signature.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/resource_error.h"
#include "frames/image/lab.h"
#include "frames/signature/output_choice.h"
#include "runtime/internals.h"
#include "runtime/tiles/receptive_field.h"

namespace impasto {
namespace {

std::ptrdiff_t index_of(const std::vector<TensorInfo>& tensors, const std::string& name) {
  return std::ranges::find(tensors, name, &TensorInfo::name) - tensors.begin();
}

/// Returns the model's outputs, with their shapes for an input image of `size`.
std::vector<TensorInfo> outputs_at(const Model& model, const ModelSignature& signature, Size size) {
  const Program program = lowered_at(model, signature, size);
  std::vector<TensorInfo> outputs = model.info().outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].shape = program.outputs[i].shape;
  return outputs;
}

/// Returns the layouts in which an input could take the frame, the most likely first.
std::vector<ImagePort> ports_of(const TensorInfo& input, const FrameOptions& options) {
  if (!options.channels.empty()) return ports_with_spare_channels(input, options.channels.rbegin()->first);
  std::vector<ImagePort> ports = multi_frame_ports(input);
  const std::vector<ImagePort> plain = input_ports(input);
  // A dynamic axis could hold colours, but a static axis that fits several frames is stronger evidence.
  ports.insert(requires_picture(input) ? ports.begin() : ports.end(), plain.begin(), plain.end());
  return ports.empty() ? ports_with_spare_channels(input, 2) : ports;
}

/// Returns the candidate layouts of the input that most likely takes the frame, among those that the user has
/// not set. Ties go to the first input.
std::vector<ImagePort> main_input_ports(const ModelInfo& model, const FrameOptions& options) {
  for (const auto& entry : options.extra_inputs) {
    if (std::ranges::count(model.inputs, entry.first, &TensorInfo::name) > 0) continue;
    fail("the model has no input '{}'; it has {}", entry.first, describe_tensors(model.inputs));
  }
  const auto score = [](const std::vector<ImagePort>& ports) {
    if (ports.empty()) return std::array<bool, 5>{};
    const ImagePort& port = ports.front();
    return std::array{true, !has_recurrent_name(port.name), port.has_batch, port.channels >= 3,
                      port.frames == 1};
  };
  std::vector<ImagePort> best;
  for (const TensorInfo& input : model.inputs) {
    if (options.extra_inputs.contains(input.name)) continue;
    best = std::ranges::max(best, ports_of(input, options), {}, score);
  }
  if (best.empty() && !options.channels.empty())
    fail("no input has a channel {} beside the picture: {}", options.channels.rbegin()->first,
         describe_tensors(model.inputs));
  if (best.empty())
    fail("no input is free to take a picture of 1, 3 or 4 channels: {}", describe_tensors(model.inputs));
  return best;
}

/// Classifies each input other than `signature.input` as an extra input, a recurrent state or another frame.
void assign_other_inputs(const ModelInfo& model, const FrameOptions& options, ModelSignature& signature) {
  const TensorInfo& main = *std::ranges::find(model.inputs, signature.input.name, &TensorInfo::name);
  std::vector<TensorInfo> unset;
  for (const TensorInfo& input : model.inputs) {
    if (const auto given = options.extra_inputs.find(input.name); given != options.extra_inputs.end()) {
      signature.extras.push_back(make_extra_input(input, &given->second, signature.input));
    } else if (input.name != main.name) {
      unset.push_back(input);
    }
  }
  signature.states = find_recurrent_states(unset, model.outputs);
  for (const RecurrentState& state : signature.states)
    std::erase_if(unset, [&](const TensorInfo& input) { return input.name == state.input.name; });
  for (const TensorInfo& input : unset) {
    if (signature.input.frames == 1 && requires_picture(input) && input.shape == main.shape &&
        input.type == main.type) {
      signature.later_frame_inputs.push_back(input.name);
    } else {
      signature.extras.push_back(make_extra_input(input, nullptr, signature.input));
    }
  }
  // Frames are assigned to inputs in graph order, even if the first input is called "prev".
  for (const TensorInfo& input : model.inputs) {
    if (input.name == main.name) break;
    if (std::ranges::count(signature.later_frame_inputs, input.name) == 0) continue;
    signature.later_frame_inputs.push_back(main.name);
    std::ranges::sort(signature.later_frame_inputs, {},
                      [&](const std::string& name) { return index_of(model.inputs, name); });
    signature.input.name = signature.later_frame_inputs.front();
    signature.later_frame_inputs.erase(signature.later_frame_inputs.begin());
    break;
  }
}

/// Sets the inputs and the base size of `signature` to the first layout and size that the graph accepts.
/// Returns the outputs with their shapes at that size.
std::vector<TensorInfo> find_inputs(const Model& model, const FrameOptions& options,
                                    ModelSignature& signature) {
  std::string first_error;
  for (const ImagePort& port : main_input_ports(model.info(), options)) {
    signature = {};
    signature.input = port;
    const std::int64_t free = options.channels.empty() ? port.channels : options.channels.begin()->first - 1;
    signature.colours = free >= 3 ? 3 : 1;
    assign_other_inputs(model.info(), options, signature);
    for (const std::int64_t side : kTrialSides) {
      signature.size_rule.base_size = {port.size.width > 0 ? port.size.width : side,
                                       port.size.height > 0 ? port.size.height : side};
      for (const double scale :
           std::span(kStateScales).first(signature.states.empty() ? 1 : std::size(kStateScales))) {
        signature.state_scale = scale;
        try {
          return retry_at_smaller_sizes(signature.size_rule.base_size,
                                        [&](Size size) { return outputs_at(model, signature, size); });
        } catch (const ResourceError&) {
          throw;
        } catch (const Error& error) {
          if (first_error.empty()) first_error = error.what() + describe_defaults(signature.extras);
        }
      }
    }
  }
  throw Error(first_error);
}

/// Infers the margin of a fixed-size graph. It cannot be measured from one size, but an apparent scale such
/// as 284/156 implies one.
void infer_fixed_size_margin(SizeRule& size_rule) {
  const double scale = std::ceil(size_rule.scale_x);
  const auto margin_of = [&](std::int64_t side, double apparent) {
    return static_cast<double>(side) * (1 - apparent / scale) / 2;
  };
  const double margin = margin_of(size_rule.base_size.width, size_rule.scale_x);
  const auto is_integer = [](double number) { return std::abs(number - std::round(number)) < 1e-6; };
  if (is_integer(4 * size_rule.scale_x) || !is_integer(margin) ||
      std::abs(margin - margin_of(size_rule.base_size.height, size_rule.scale_y)) > 1e-6)
    return;
  size_rule.margin = std::llround(margin);
  size_rule.scale_x = size_rule.scale_y = scale;
}

void apply_explicit_normalization(const FrameOptions& options, ModelSignature& signature) {
  const bool is_lab = signature.output_kind == OutputKind::LabChroma;
  const std::optional<Normalization> specified = explicit_normalization(options, signature.input.type);
  signature.range_source = specified ? RangeSource::Explicit : RangeSource::Default;
  signature.input_normalization = specified.value_or(Normalization::for_type(signature.input.type));
  if (is_lab && signature.colours == 1 && !options.range && is_float(signature.input.type))
    signature.input_normalization.range = {0, kWhiteLightness};
  signature.output_normalization =
      is_lab ? Normalization{{-kMaxChroma, kMaxChroma}} : Normalization::for_type(signature.output.type);
  if (signature.restores_picture() && is_float(signature.input.type) == is_float(signature.output.type))
    signature.output_normalization = signature.input_normalization.for_colours(signature.result_colours());
  if (options.out_range) signature.output_normalization = {*options.out_range};
  // These two calls throw if a normalisation is invalid for the model.
  signature.input_normalization.encoding(signature.colours);
  signature.output_normalization.extremes();
}

std::string describe_port(std::string_view what, const ImagePort& port) {
  return fmt::format("{} ({}) at '{}'", what, port.layout(), port.name);
}

/// Returns the program's outline, or nothing if the graph rejects the size. A `ResourceError` is
/// inconclusive, so it propagates.
std::optional<Program> outline_if_accepted(const Model& model, const ModelSignature& signature, Size size) {
  try {
    return lowered_at(model, signature, size);
  } catch (const ResourceError&) {
    throw;
  } catch (const Error&) {
    return {};
  }
}

std::optional<Size> result_size(const Model& model, const ModelSignature& signature,
                                const std::optional<Program>& outline) {
  if (!outline) return {};
  const ImagePort& port = signature.output;
  const Shape& shape = outline->outputs[index_of(model.info().outputs, port.name)].shape;
  if (shape.size() != port.shape({}).size() || shape != port.shape(port.size_in(shape))) return {};
  return port.size_in(shape);
}

}  // namespace

void ModelSignature::unstack() {
  input.channels *= std::exchange(input.frames, 1);
  if (input.channels > 3 && output_kind != OutputKind::Luma) colours = 3;
}

ImageValue ModelSignature::selected_output(ImageBuilder& builder, const NamedValues& outputs,
                                           Size size) const {
  ImagePort port = output;
  port.size = result_size(size);
  return builder.channels(builder.from_port(outputs.at(port.name), port), selected_channels.first,
                          selected_channels.count);
}

std::string ModelSignature::takes() const {
  std::string what = colours == 3 ? "colour" : output_kind == OutputKind::LabChroma ? "lightness" : "luma";
  if (has_fourth_channel()) {
    what += " and a fourth channel";
  } else if (const std::int64_t spare = input.channels - colours; spare > 0) {
    what += fmt::format(" and {} more channel{}", spare, spare > 1 ? "s" : "");
  }
  return describe_port(frame_count() > 1 ? fmt::format("{} frames of {}", frame_count(), what) : what, input);
}

std::string ModelSignature::gives() const {
  switch (output_kind) {
    case OutputKind::Colour: return describe_port(gives_alpha() ? "colour and alpha" : "colour", output);
    case OutputKind::Luma: return describe_port("luma", output);
    case OutputKind::LabChroma: return describe_port("the a and b of Lab", output);
    case OutputKind::Mask: return describe_port("a mask", output);
    case OutputKind::Depth: return describe_port("a depth or a mask", output);
    case OutputKind::Logits: return describe_port("the logits of a mask", output);
    case OutputKind::Probabilities: return describe_port("the probabilities of 2 classes", output);
    case OutputKind::ClassIndex: return describe_port("class numbers", output);
    case OutputKind::TwoScores:
    case OutputKind::ClassScores: break;
  }
  return describe_port(fmt::format("the scores of {} classes", selected_channels.count), output);
}

NamedValues bind_frames(ImageBuilder& builder, const ModelSignature& signature,
                        std::span<const ImageValue> frames) {
  const ImagePort& port = signature.input;
  NamedValues inputs{{port.name, builder.to_port(frames.first(port.frames), port)}};
  for (std::size_t i = 0; i < signature.later_frame_inputs.size(); ++i)
    inputs[signature.later_frame_inputs[i]] = builder.to_port(frames[1 + i], port);
  return inputs;
}

Program lowered_at(const Model& model, const ModelSignature& signature, Size size) {
  std::vector<InputSpec> specs;
  for (const TensorInfo& input : model.info().inputs) {
    const auto extra = std::ranges::find(signature.extras, input.name, &ExtraInput::name);
    const auto state = std::ranges::find(signature.states, input.name,
                                         [](const RecurrentState& each) { return each.input.name; });
    if (state != signature.states.end()) {
      specs.push_back({input.type, state->initial_shape(size, signature.state_scale)});
    } else if (extra == signature.extras.end()) {
      specs.push_back({input.type, signature.input.shape(size)});
    } else if (extra->port) {
      specs.push_back({input.type, extra->port->shape(extra->size_for(size))});
    } else {
      specs.push_back({input.type, extra->value.shape(), &extra->value});
    }
  }
  return outline_model(model, specs);
}

SizeProbe size_probe(const Model& model, const ModelSignature& signature) {
  return [&model, &signature](Size size) {
    return result_size(model, signature, outline_if_accepted(model, signature, size));
  };
}

ModelSignature infer_signature(const Model& model, const FrameOptions& options) {
  const Graph& graph = Internals::state(model).graph;
  ModelSignature signature;
  const std::vector<TensorInfo> outputs = find_inputs(model, options, signature);
  choose_output(graph, outputs, options, signature);
  // Stacked luma frames would produce luma. With any other output, the channels belong to one image.
  if (signature.input.frames > 1 && signature.colours == 1 && !signature.input.time_axis &&
      signature.output_kind != OutputKind::Luma && !options.stacked_frames)
    signature.unstack();
  signature.size_rule = find_size_rule(size_probe(model, signature), signature.size_rule.base_size);
  if (signature.size_rule.multiple == 0 && signature.restores_picture())
    infer_fixed_size_margin(signature.size_rule);
  apply_explicit_normalization(options, signature);
  return signature;
}

ReceptiveField receptive_field(const Model& model, const ModelSignature& signature) {
  // This holds the last probe's outline, which matches `fit` unless that fell back to the base size.
  std::optional<Program> outline;
  const SizeProbe probe = [&](Size size) {
    return result_size(model, signature, outline = outline_if_accepted(model, signature, size));
  };
  Size probe_size{1024, 1024};
  const InputFit fit = retry_at_smaller_sizes(
      probe_size, [&](Size size) { return fit_picture(probe, signature.size_rule, size, 0); });
  Program program = outline && fit.size != signature.size_rule.base_size
                        ? std::move(*outline)
                        : lowered_at(model, signature, fit.size);
  View middle = program.outputs[index_of(model.info().outputs, signature.output.name)];
  const int columns = middle.rank() - (signature.output.channels_last ? 2 : 1);
  for (const int axis : {columns - 1, columns}) middle = sliced(middle, axis, middle.shape[axis] / 2, 1);
  const auto input = static_cast<int>(index_of(model.info().inputs, signature.input.name));
  const tiles::ReceptiveField field = tiles::receptive_field_of(std::move(program), input, middle);
  const auto [width, height] = signature.input.size_in(field.extents);
  // A graph that flattens its images appears to depend on whole rows. In that case only the height is
  // reliable.
  const std::int64_t side = height == fit.size.height ? 0
                            : width == fit.size.width ? height
                                                      : std::max(width, height);
  return {side, field.has_statistics};
}

}  // namespace impasto
