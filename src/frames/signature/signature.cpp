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

/// The model's outputs, with the shapes that a picture of `size` gives them.
std::vector<TensorInfo> outputs_at(const Model& model, const ModelSignature& signature, Size size) {
  const Program program = lowered_at(model, signature, size);
  std::vector<TensorInfo> outputs = model.info().outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].shape = program.outputs[i].shape;
  return outputs;
}

/// Gives the ways in which an input could take the picture, the likeliest first.
std::vector<Port> ports_of(const TensorInfo& input, const FrameOptions& options) {
  if (!options.channels.empty()) return ports_with_spare_channels(input, options.channels.rbegin()->first);
  std::vector<Port> ports = window_ports(input);
  const std::vector<Port> plain = input_ports(input);
  // An open axis could hold colours, but one that is declared to hold several frames says more.
  ports.insert(wants_picture(input) ? ports.begin() : ports.end(), plain.begin(), plain.end());
  return ports.empty() ? ports_with_spare_channels(input, 2) : ports;
}

/// Of the inputs that the user left free, the first of those likeliest to take the picture.
std::vector<Port> main_input_ports(const ModelInfo& model, const FrameOptions& options) {
  for (const auto& entry : options.extra_inputs) {
    if (std::ranges::count(model.inputs, entry.first, &TensorInfo::name) > 0) continue;
    fail("the model has no input '{}'; it has {}", entry.first, listed(model.inputs));
  }
  const auto promise = [](const std::vector<Port>& ports) {
    if (ports.empty()) return std::array<bool, 5>{};
    const Port& port = ports.front();
    return std::array{true, !sounds_recurrent(port.name), port.has_batch, port.channels >= 3,
                      port.frames == 1};
  };
  std::vector<Port> best;
  for (const TensorInfo& input : model.inputs) {
    if (options.extra_inputs.contains(input.name)) continue;
    best = std::ranges::max(best, ports_of(input, options), {}, promise);
  }
  if (best.empty() && !options.channels.empty())
    fail("no input has a channel {} beside the picture: {}", options.channels.rbegin()->first,
         listed(model.inputs));
  if (best.empty())
    fail("no input is free to take a picture of 1, 3 or 4 channels: {}", listed(model.inputs));
  return best;
}

/// Gives each input beside `signature.input` its role.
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
  signature.states = find_recurrences(unset, model.outputs);
  for (const Recurrence& state : signature.states)
    std::erase_if(unset, [&](const TensorInfo& input) { return input.name == state.input.name; });
  for (const TensorInfo& input : unset) {
    if (signature.input.frames == 1 && wants_picture(input) && input.shape == main.shape &&
        input.type == main.type) {
      signature.neighbours.push_back(input.name);
    } else {
      signature.extras.push_back(make_extra_input(input, nullptr, signature.input));
    }
  }
  // Frames go to the inputs in the order of the graph, even if the first is called "prev".
  for (const TensorInfo& input : model.inputs) {
    if (input.name == main.name) break;
    if (std::ranges::count(signature.neighbours, input.name) == 0) continue;
    signature.neighbours.push_back(main.name);
    std::ranges::sort(signature.neighbours, {},
                      [&](const std::string& name) { return index_of(model.inputs, name); });
    signature.input.name = signature.neighbours.front();
    signature.neighbours.erase(signature.neighbours.begin());
    break;
  }
}

/// Sets the inputs of `signature`, and its anchor, to the first layout and size that the graph takes.
std::vector<TensorInfo> find_inputs(const Model& model, const FrameOptions& options,
                                    ModelSignature& signature) {
  std::string first_refusal;
  for (const Port& port : main_input_ports(model.info(), options)) {
    signature = {};
    signature.input = port;
    const std::int64_t free = options.channels.empty() ? port.channels : options.channels.begin()->first - 1;
    signature.colours = free >= 3 ? 3 : 1;
    assign_other_inputs(model.info(), options, signature);
    for (const std::int64_t side : kTrialSides) {
      signature.sizing.anchor = {port.size.width > 0 ? port.size.width : side,
                                 port.size.height > 0 ? port.size.height : side};
      for (const double scale :
           std::span(kStateScales).first(signature.states.empty() ? 1 : std::size(kStateScales))) {
        signature.state_scale = scale;
        try {
          return at_affordable_size(signature.sizing.anchor,
                                    [&](Size size) { return outputs_at(model, signature, size); });
        } catch (const ResourceError&) {
          throw;
        } catch (const Error& error) {
          if (first_refusal.empty()) first_refusal = error.what() + defaults_in(signature.extras);
        }
      }
    }
  }
  throw Error(first_refusal);
}

/// A graph of one size does not show its margin, but a scale such as 284/156 betrays one.
void find_margin_of_one_size(Sizing& sizing) {
  const double scale = std::ceil(sizing.scale_x);
  const auto eaten = [&](std::int64_t side, double apparent) {
    return static_cast<double>(side) * (1 - apparent / scale) / 2;
  };
  const double margin = eaten(sizing.anchor.width, sizing.scale_x);
  const auto is_whole = [](double number) { return std::abs(number - std::round(number)) < 1e-6; };
  if (is_whole(4 * sizing.scale_x) || !is_whole(margin) ||
      std::abs(margin - eaten(sizing.anchor.height, sizing.scale_y)) > 1e-6)
    return;
  sizing.margin = std::llround(margin);
  sizing.scale_x = sizing.scale_y = scale;
}

void take_stated_conventions(const FrameOptions& options, ModelSignature& signature) {
  const bool is_lab = signature.output_kind == OutputKind::LabChroma;
  const std::optional<Convention> stated = stated_convention(options, signature.input.type);
  signature.evidence = stated ? Evidence::Stated : Evidence::None;
  signature.input_values = stated.value_or(Convention::natural(signature.input.type));
  if (is_lab && signature.colours == 1 && !options.range && is_float(signature.input.type))
    signature.input_values.range = {0, kWhiteLightness};
  signature.output_values =
      is_lab ? Convention{{-kLargestChroma, kLargestChroma}} : Convention::natural(signature.output.type);
  if (signature.restores_picture() && is_float(signature.input.type) == is_float(signature.output.type))
    signature.output_values = signature.input_values.for_colours(signature.result_colours());
  if (options.out_range) signature.output_values = {*options.out_range};
  // Both refuse what does not suit the model.
  signature.input_values.encoding(signature.colours);
  signature.output_values.extremes();
}

std::string placed(std::string_view what, const Port& port) {
  return fmt::format("{} ({}) at '{}'", what, port.layout(), port.name);
}

/// Gives nothing if the graph does not take the size. A lack of resources does not tell, and stays an error.
std::optional<Program> outline_if_taken(const Model& model, const ModelSignature& signature, Size size) {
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
  const Port& port = signature.output;
  const Shape& shape = outline->outputs[index_of(model.info().outputs, port.name)].shape;
  if (shape.size() != port.shape({}).size() || shape != port.shape(port.size_in(shape))) return {};
  return port.size_in(shape);
}

}  // namespace

void ModelSignature::unstack() {
  input.channels *= std::exchange(input.frames, 1);
  if (input.channels > 3 && output_kind != OutputKind::Luma) colours = 3;
}

ImageValue ModelSignature::shown_result(ImageBuilder& builder, const NamedValues& outputs, Size size) const {
  Port port = output;
  port.size = result_size(size);
  return builder.channels(builder.from_port(outputs.at(port.name), port), shown.first, shown.count);
}

std::string ModelSignature::takes() const {
  std::string what = colours == 3 ? "colour" : output_kind == OutputKind::LabChroma ? "lightness" : "luma";
  if (has_fourth_channel()) {
    what += " and a fourth channel";
  } else if (const std::int64_t spare = input.channels - colours; spare > 0) {
    what += fmt::format(" and {} more channel{}", spare, spare > 1 ? "s" : "");
  }
  return placed(frame_count() > 1 ? fmt::format("{} frames of {}", frame_count(), what) : what, input);
}

std::string ModelSignature::gives() const {
  switch (output_kind) {
    case OutputKind::Colour: return placed(gives_alpha() ? "colour and alpha" : "colour", output);
    case OutputKind::Luma: return placed("luma", output);
    case OutputKind::LabChroma: return placed("the a and b of Lab", output);
    case OutputKind::Mask: return placed("a mask", output);
    case OutputKind::Depth: return placed("a depth or a mask", output);
    case OutputKind::Logits: return placed("the logits of a mask", output);
    case OutputKind::Probabilities: return placed("the probabilities of 2 classes", output);
    case OutputKind::ClassIndex: return placed("class numbers", output);
    case OutputKind::TwoScores:
    case OutputKind::ClassScores: break;
  }
  return placed(fmt::format("the scores of {} classes", shown.count), output);
}

NamedValues bind_frames(ImageBuilder& builder, const ModelSignature& signature,
                        std::span<const ImageValue> frames) {
  const Port& port = signature.input;
  NamedValues inputs{{port.name, builder.to_port(frames.first(port.frames), port)}};
  for (std::size_t i = 0; i < signature.neighbours.size(); ++i)
    inputs[signature.neighbours[i]] = builder.to_port(frames[1 + i], port);
  return inputs;
}

Program lowered_at(const Model& model, const ModelSignature& signature, Size size) {
  std::vector<InputSpec> specs;
  for (const TensorInfo& input : model.info().inputs) {
    const auto extra = std::ranges::find(signature.extras, input.name, &ExtraInput::name);
    const auto state = std::ranges::find(signature.states, input.name,
                                         [](const Recurrence& each) { return each.input.name; });
    if (state != signature.states.end()) {
      specs.push_back({input.type, state->first_shape(size, signature.state_scale)});
    } else if (extra == signature.extras.end()) {
      specs.push_back({input.type, signature.input.shape(size)});
    } else if (extra->port) {
      specs.push_back({input.type, extra->port->shape(extra->size_beside(size))});
    } else {
      specs.push_back({input.type, extra->value.shape(), &extra->value});
    }
  }
  return outline_model(model, specs);
}

SizeProbe size_probe(const Model& model, const ModelSignature& signature) {
  return [&model, &signature](Size size) {
    return result_size(model, signature, outline_if_taken(model, signature, size));
  };
}

ModelSignature infer_signature(const Model& model, const FrameOptions& options) {
  const Graph& graph = Internals::state(model).graph;
  ModelSignature signature;
  const std::vector<TensorInfo> outputs = find_inputs(model, options, signature);
  choose_output(graph, outputs, options, signature);
  // Several frames of luma give luma.
  if (signature.input.frames > 1 && signature.colours == 1 && !signature.input.time_axis &&
      signature.output_kind != OutputKind::Luma && !options.stacked_frames)
    signature.unstack();
  signature.sizing = find_sizing(size_probe(model, signature), signature.sizing.anchor);
  if (signature.sizing.multiple == 0 && signature.restores_picture())
    find_margin_of_one_size(signature.sizing);
  take_stated_conventions(options, signature);
  return signature;
}

ReceptiveField receptive_field(const Model& model, const ModelSignature& signature) {
  std::optional<Program> outline;  // The last trial's. It is the fit's, unless that fell back on the anchor.
  const SizeProbe probe = [&](Size size) {
    return result_size(model, signature, outline = outline_if_taken(model, signature, size));
  };
  Size roomy{1024, 1024};
  const Fit fit =
      at_affordable_size(roomy, [&](Size size) { return fit_picture(probe, signature.sizing, size, 0); });
  Program program = outline && fit.size != signature.sizing.anchor ? std::move(*outline)
                                                                   : lowered_at(model, signature, fit.size);
  View middle = program.outputs[index_of(model.info().outputs, signature.output.name)];
  const int columns = middle.rank() - (signature.output.channels_last ? 2 : 1);
  for (const int axis : {columns - 1, columns}) middle = sliced(middle, axis, middle.shape[axis] / 2, 1);
  const auto input = static_cast<int>(index_of(model.info().inputs, signature.input.name));
  const tiles::ReceptiveField reach = tiles::receptive_field_of(std::move(program), input, middle);
  const auto [width, height] = signature.input.size_in(reach.extents);
  // A graph that flattens its pictures seems to need whole rows, and then the height tells the truth.
  const std::int64_t side = height == fit.size.height ? 0
                            : width == fit.size.width ? height
                                                      : std::max(width, height);
  return {side, reach.has_statistics};
}

}  // namespace impasto
