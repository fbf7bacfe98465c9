#include "frames/anatomy.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

std::string listed(std::span<const TensorInfo> tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    text += fmt::format("{}'{}' {}", text.empty() ? "" : ", ", tensor.name, to_string(tensor.shape));
  }
  return text;
}

/// The model's outputs, with the shapes that a picture of `size` gives them.
std::vector<TensorInfo> outputs_at(const Model& model, const Anatomy& anatomy, Size size) {
  std::vector<InputSpec> specs;
  for (const TensorInfo& input : model.info().inputs) {
    const auto extra = std::ranges::find(anatomy.extras, input.name, &ExtraInput::name);
    if (extra == anatomy.extras.end()) {
      specs.push_back({input.type, anatomy.input.shape(size)});
    } else if (extra->port) {
      specs.push_back({input.type, extra->port->shape(extra->size_beside(size))});
    } else {
      specs.push_back({input.type, extra->value.shape(), &extra->value});
    }
  }
  const Program program = lower_model(model, specs);
  std::vector<TensorInfo> outputs = model.info().outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].shape = program.outputs[i].shape;
  return outputs;
}

/// Of the inputs that the user left free, the first of those likeliest to take the picture.
std::vector<Port> main_input_ports(const ModelInfo& model, const FrameOptions& options) {
  for (const auto& entry : options.extra_inputs) {
    if (std::ranges::count(model.inputs, entry.first, &TensorInfo::name) > 0) continue;
    fail("the model has no input '{}'; it has {}", entry.first, listed(model.inputs));
  }
  const auto promise = [](const std::vector<Port>& ports) {
    return ports.empty() ? 0 : 1 + 2 * int{ports.front().has_batch} + int{ports.front().channels >= 3};
  };
  std::vector<Port> best;
  for (const TensorInfo& input : model.inputs) {
    if (options.extra_inputs.contains(input.name)) continue;
    best = std::ranges::max(best, input_ports(input), {}, promise);
  }
  if (best.empty())
    fail("no input is free to take a picture of 1, 3 or 4 channels: {}", listed(model.inputs));
  return best;
}

std::vector<ExtraInput> extra_inputs(const ModelInfo& model, const FrameOptions& options, const Port& main) {
  std::vector<ExtraInput> extras;
  for (const TensorInfo& input : model.inputs) {
    if (input.name == main.name) continue;
    const auto given = options.extra_inputs.find(input.name);
    extras.push_back(
        make_extra_input(input, given == options.extra_inputs.end() ? nullptr : &given->second, main));
  }
  return extras;
}

/// Sets the inputs of `anatomy`, and its anchor, to the first layout and size that the graph takes.
std::vector<TensorInfo> find_inputs(const Model& model, const FrameOptions& options, Anatomy& anatomy) {
  std::string first_refusal;
  for (const Port& port : main_input_ports(model.info(), options)) {
    anatomy.input = port;
    anatomy.extras = extra_inputs(model.info(), options, port);
    for (const std::int64_t side : kTrialSides) {
      anatomy.sizing.anchor = {port.size.width > 0 ? port.size.width : side,
                               port.size.height > 0 ? port.size.height : side};
      try {
        return outputs_at(model, anatomy, anatomy.sizing.anchor);
      } catch (const Error& error) {
        if (first_refusal.empty()) first_refusal = error.what();
      }
    }
  }
  throw Error(first_refusal);
}

/// Prefers colour to a mask and a mask to the rest, and an end result to one that the graph works on further.
Port choose_output(const Graph& graph, std::vector<TensorInfo> outputs, Size size,
                   const std::string& wanted) {
  if (!wanted.empty()) {
    const auto found = std::ranges::find(outputs, wanted, &TensorInfo::name);
    if (found == outputs.end()) fail("the model has no output '{}'; it has {}", wanted, listed(outputs));
    outputs = {TensorInfo(*found)};
  }
  std::vector<Port> ports;
  for (const TensorInfo& output : outputs) {
    if (const std::optional<Port> port = output_port(output, size)) ports.push_back(*port);
  }
  if (ports.empty()) fail("the model's result is not a picture: {}", listed(outputs));

  return std::ranges::max(ports, {}, [&](const Port& port) {
    const auto reads_it = [&](const Node& node) { return std::ranges::count(node.inputs, port.name) > 0; };
    return std::array{port.channels == 3, port.channels == 1, std::ranges::none_of(graph.nodes, reads_it)};
  });
}

/// Whether the last arithmetic on the way to `value` is that of a softmax or a sigmoid.
bool is_probability(const Graph& graph, std::string_view value) {
  constexpr std::array<std::string_view, 9> kMoves = {"Cast",    "Identity",  "Reshape",   "Resize",  "Slice",
                                                      "Squeeze", "Transpose", "Unsqueeze", "Upsample"};
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, value) == 0) continue;
    if (std::ranges::count(kMoves, node->op) == 0) {
      return node->op == "Softmax" || node->op == "Sigmoid" || node->op == "Div";
    }
    value = node->inputs.front();
  }
  return false;
}

Meaning meaning_of(const Graph& graph, const Port& input, const Port& output) {
  if (output.channels == 3 || (output.channels == 4 && input.channels == 4)) return Meaning::Colour;
  if (output.channels == 2)
    return is_probability(graph, output.name) ? Meaning::Probabilities : Meaning::TwoScores;
  if (output.channels > 1) return Meaning::ClassScores;
  if (output.type == DataType::Int32 || output.type == DataType::Int64) return Meaning::ClassIndex;
  return input.channels == 1 && output.type != DataType::Bool ? Meaning::Luma : Meaning::Mask;
}

std::string placed(std::string_view what, const Port& port) {
  return fmt::format("{} ({}) at '{}'", what, port.layout(), port.name);
}

}  // namespace

std::string Anatomy::takes() const {
  return placed(input.channels == 1   ? "luma"
                : input.channels == 3 ? "colour"
                                      : "colour and a fourth channel",
                input);
}

std::string Anatomy::gives() const {
  switch (meaning) {
    case Meaning::Colour: return placed(output.channels == 4 ? "colour and alpha" : "colour", output);
    case Meaning::Luma: return placed("luma", output);
    case Meaning::Mask: return placed("a mask", output);
    case Meaning::Probabilities: return placed("the probabilities of 2 classes", output);
    case Meaning::ClassIndex: return placed("class numbers", output);
    case Meaning::TwoScores:
    case Meaning::ClassScores: break;
  }
  return placed(fmt::format("the scores of {} classes", output.channels), output);
}

SizeProbe size_probe(const Model& model, const Anatomy& anatomy) {
  return [&model, &anatomy](Size size) -> std::optional<Size> {
    try {
      const Port& port = anatomy.output;
      const std::vector<TensorInfo> outputs = outputs_at(model, anatomy, size);
      const Shape& shape = std::ranges::find(outputs, port.name, &TensorInfo::name)->shape;
      if (shape.size() != port.shape(size).size() || shape != port.shape(port.size_in(shape))) return {};
      return port.size_in(shape);
    } catch (const Error&) {
      return {};
    }
  };
}

Anatomy examine(const Model& model, const FrameOptions& options) {
  const Graph& graph = Internals::state(model).graph;
  Anatomy anatomy;
  const std::vector<TensorInfo> outputs = find_inputs(model, options, anatomy);
  anatomy.output = choose_output(graph, outputs, anatomy.sizing.anchor, options.output);
  anatomy.meaning = meaning_of(graph, anatomy.input, anatomy.output);
  anatomy.sizing = find_sizing(size_probe(model, anatomy), anatomy.sizing.anchor);
  return anatomy;
}

FrameTraits frame_traits(const Model& model, const FrameOptions& options) {
  const Anatomy anatomy = examine(model, options);
  const Sizing& sizing = anatomy.sizing;
  return {anatomy.takes(), anatomy.gives(),     sizing.scale_x,
          sizing.multiple, sizing.anchor.width, sizing.anchor.height};
}

}  // namespace impasto
