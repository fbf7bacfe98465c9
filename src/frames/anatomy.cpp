#include "frames/anatomy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "base/resource_error.h"
#include "frames/lab.h"
#include "frames/output_choice.h"
#include "runtime/internals.h"
#include "runtime/tiles/reach.h"

namespace impasto {
namespace {

std::ptrdiff_t index_of(const std::vector<TensorInfo>& tensors, const std::string& name) {
  return std::ranges::find(tensors, name, &TensorInfo::name) - tensors.begin();
}

/// The model's outputs, with the shapes that a picture of `size` gives them.
std::vector<TensorInfo> outputs_at(const Model& model, const Anatomy& anatomy, Size size) {
  const Program program = lowered_at(model, anatomy, size);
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

/// Gives each input beside `anatomy.input` its role.
void assign_other_inputs(const ModelInfo& model, const FrameOptions& options, Anatomy& anatomy) {
  const TensorInfo& main = *std::ranges::find(model.inputs, anatomy.input.name, &TensorInfo::name);
  std::vector<TensorInfo> unset;
  for (const TensorInfo& input : model.inputs) {
    if (const auto given = options.extra_inputs.find(input.name); given != options.extra_inputs.end()) {
      anatomy.extras.push_back(make_extra_input(input, &given->second, anatomy.input));
    } else if (input.name != main.name) {
      unset.push_back(input);
    }
  }
  anatomy.states = find_recurrences(unset, model.outputs);
  for (const Recurrence& state : anatomy.states)
    std::erase_if(unset, [&](const TensorInfo& input) { return input.name == state.input.name; });
  for (const TensorInfo& input : unset) {
    if (anatomy.input.frames == 1 && wants_picture(input) && input.shape == main.shape &&
        input.type == main.type) {
      anatomy.neighbours.push_back(input.name);
    } else {
      anatomy.extras.push_back(make_extra_input(input, nullptr, anatomy.input));
    }
  }
  // Frames go to the inputs in the order of the graph, even if the first is called "prev".
  for (const TensorInfo& input : model.inputs) {
    if (input.name == main.name) break;
    if (std::ranges::count(anatomy.neighbours, input.name) == 0) continue;
    anatomy.neighbours.push_back(main.name);
    std::ranges::sort(anatomy.neighbours, {},
                      [&](const std::string& name) { return index_of(model.inputs, name); });
    anatomy.input.name = anatomy.neighbours.front();
    anatomy.neighbours.erase(anatomy.neighbours.begin());
    break;
  }
}

/// Sets the inputs of `anatomy`, and its anchor, to the first layout and size that the graph takes.
std::vector<TensorInfo> find_inputs(const Model& model, const FrameOptions& options, Anatomy& anatomy) {
  std::string first_refusal;
  for (const Port& port : main_input_ports(model.info(), options)) {
    anatomy = {};
    anatomy.input = port;
    const std::int64_t free = options.channels.empty() ? port.channels : options.channels.begin()->first - 1;
    anatomy.colours = free >= 3 ? 3 : 1;
    assign_other_inputs(model.info(), options, anatomy);
    for (const std::int64_t side : kTrialSides) {
      anatomy.sizing.anchor = {port.size.width > 0 ? port.size.width : side,
                               port.size.height > 0 ? port.size.height : side};
      for (const double scale :
           std::span(kStateScales).first(anatomy.states.empty() ? 1 : std::size(kStateScales))) {
        anatomy.state_scale = scale;
        try {
          return at_affordable_size(anatomy.sizing.anchor,
                                    [&](Size size) { return outputs_at(model, anatomy, size); });
        } catch (const ResourceError&) {
          throw;
        } catch (const Error& error) {
          if (first_refusal.empty()) first_refusal = error.what() + defaults_in(anatomy.extras);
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

void take_stated_conventions(const FrameOptions& options, Anatomy& anatomy) {
  const bool is_lab = anatomy.meaning == Meaning::LabChroma;
  const std::optional<Convention> stated = stated_convention(options, anatomy.input.type);
  anatomy.evidence = stated ? Evidence::Stated : Evidence::None;
  anatomy.input_values = stated.value_or(Convention::natural(anatomy.input.type));
  if (is_lab && anatomy.colours == 1 && !options.range && is_float(anatomy.input.type))
    anatomy.input_values.range = {0, kWhiteLightness};
  anatomy.output_values =
      is_lab ? Convention{{-kLargestChroma, kLargestChroma}} : Convention::natural(anatomy.output.type);
  if (anatomy.restores_picture() && is_float(anatomy.input.type) == is_float(anatomy.output.type))
    anatomy.output_values = anatomy.input_values.for_colours(anatomy.result_colours());
  if (options.out_range) anatomy.output_values = {*options.out_range};
  // Both refuse what does not suit the model.
  anatomy.input_values.encoding(anatomy.colours);
  anatomy.output_values.extremes();
}

std::string placed(std::string_view what, const Port& port) {
  return fmt::format("{} ({}) at '{}'", what, port.layout(), port.name);
}

/// Gives nothing if the graph does not take the size. A lack of resources does not tell, and stays an error.
std::optional<Program> outline_if_taken(const Model& model, const Anatomy& anatomy, Size size) {
  try {
    return lowered_at(model, anatomy, size);
  } catch (const ResourceError&) {
    throw;
  } catch (const Error&) {
    return {};
  }
}

std::optional<Size> result_size(const Model& model, const Anatomy& anatomy,
                                const std::optional<Program>& outline) {
  if (!outline) return {};
  const Port& port = anatomy.output;
  const Shape& shape = outline->outputs[index_of(model.info().outputs, port.name)].shape;
  if (shape.size() != port.shape({}).size() || shape != port.shape(port.size_in(shape))) return {};
  return port.size_in(shape);
}

}  // namespace

void Anatomy::unstack() {
  input.channels *= std::exchange(input.frames, 1);
  if (input.channels > 3 && meaning != Meaning::Luma) colours = 3;
}

Planes Anatomy::shown_result(GraphWriter& writer, Size size) const {
  Port port = output;
  port.size = result_size(size);
  return writer.channels(writer.from_port(port), shown.first, shown.count);
}

std::string Anatomy::takes() const {
  std::string what = colours == 3 ? "colour" : meaning == Meaning::LabChroma ? "lightness" : "luma";
  if (has_fourth_channel()) {
    what += " and a fourth channel";
  } else if (const std::int64_t spare = input.channels - colours; spare > 0) {
    what += fmt::format(" and {} more channel{}", spare, spare > 1 ? "s" : "");
  }
  return placed(frame_count() > 1 ? fmt::format("{} frames of {}", frame_count(), what) : what, input);
}

std::string Anatomy::gives() const {
  switch (meaning) {
    case Meaning::Colour: return placed(gives_alpha() ? "colour and alpha" : "colour", output);
    case Meaning::Luma: return placed("luma", output);
    case Meaning::LabChroma: return placed("the a and b of Lab", output);
    case Meaning::Mask: return placed("a mask", output);
    case Meaning::Depth: return placed("a depth or a mask", output);
    case Meaning::Logits: return placed("the logits of a mask", output);
    case Meaning::Probabilities: return placed("the probabilities of 2 classes", output);
    case Meaning::ClassIndex: return placed("class numbers", output);
    case Meaning::TwoScores:
    case Meaning::ClassScores: break;
  }
  return placed(fmt::format("the scores of {} classes", shown.count), output);
}

void feed_frames(GraphWriter& writer, const Anatomy& anatomy, std::span<const Planes> frames) {
  const Port& port = anatomy.input;
  writer.alias(writer.to_port(frames.first(port.frames), port), port.name);
  for (std::size_t i = 0; i < anatomy.neighbours.size(); ++i)
    writer.alias(writer.to_port(frames[1 + i], port), anatomy.neighbours[i]);
}

Program lowered_at(const Model& model, const Anatomy& anatomy, Size size) {
  std::vector<InputSpec> specs;
  for (const TensorInfo& input : model.info().inputs) {
    const auto extra = std::ranges::find(anatomy.extras, input.name, &ExtraInput::name);
    const auto state =
        std::ranges::find(anatomy.states, input.name, [](const Recurrence& each) { return each.input.name; });
    if (state != anatomy.states.end()) {
      specs.push_back({input.type, state->first_shape(size, anatomy.state_scale)});
    } else if (extra == anatomy.extras.end()) {
      specs.push_back({input.type, anatomy.input.shape(size)});
    } else if (extra->port) {
      specs.push_back({input.type, extra->port->shape(extra->size_beside(size))});
    } else {
      specs.push_back({input.type, extra->value.shape(), &extra->value});
    }
  }
  return outline_model(model, specs);
}

SizeProbe size_probe(const Model& model, const Anatomy& anatomy) {
  return [&model, &anatomy](Size size) {
    return result_size(model, anatomy, outline_if_taken(model, anatomy, size));
  };
}

Anatomy examine(const Model& model, const FrameOptions& options) {
  const Graph& graph = Internals::state(model).graph;
  Anatomy anatomy;
  const std::vector<TensorInfo> outputs = find_inputs(model, options, anatomy);
  choose_output(graph, outputs, options, anatomy);
  // Several frames of luma give luma.
  if (anatomy.input.frames > 1 && anatomy.colours == 1 && !anatomy.input.time_axis &&
      anatomy.meaning != Meaning::Luma && !options.stacked_frames)
    anatomy.unstack();
  anatomy.sizing = find_sizing(size_probe(model, anatomy), anatomy.sizing.anchor);
  if (anatomy.sizing.multiple == 0 && anatomy.restores_picture()) find_margin_of_one_size(anatomy.sizing);
  take_stated_conventions(options, anatomy);
  return anatomy;
}

Field receptive_field(const Model& model, const Anatomy& anatomy) {
  std::optional<Program> outline;  // The last trial's. It is the fit's, unless that fell back on the anchor.
  const SizeProbe probe = [&](Size size) {
    return result_size(model, anatomy, outline = outline_if_taken(model, anatomy, size));
  };
  Size roomy{1024, 1024};
  const Fit fit =
      at_affordable_size(roomy, [&](Size size) { return fit_picture(probe, anatomy.sizing, size, 0); });
  Program program = outline && fit.size != anatomy.sizing.anchor ? std::move(*outline)
                                                                 : lowered_at(model, anatomy, fit.size);
  View middle = program.outputs[index_of(model.info().outputs, anatomy.output.name)];
  const int columns = middle.rank() - (anatomy.output.channels_last ? 2 : 1);
  for (const int axis : {columns - 1, columns}) middle = sliced(middle, axis, middle.shape[axis] / 2, 1);
  const auto input = static_cast<int>(index_of(model.info().inputs, anatomy.input.name));
  const tiles::Reach reach = tiles::reach_of(std::move(program), input, middle);
  const auto [width, height] = anatomy.input.size_in(reach.extents);
  // A graph that flattens its pictures seems to need whole rows, and then the height tells the truth.
  const std::int64_t side = height == fit.size.height ? 0
                            : width == fit.size.width ? height
                                                      : std::max(width, height);
  return {side, reach.has_statistics};
}

}  // namespace impasto
