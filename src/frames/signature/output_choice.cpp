#include "frames/signature/output_choice.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "frames/detection/bounds.h"

namespace impasto {
namespace {

/// The parsed form of `FrameOptions::output`.
struct OutputSelection {
  std::string name;  ///< The output's name, or empty to choose an output automatically.
  std::optional<ChannelRange> channels;
};

/// Parses `FrameOptions::output`. It first tries the whole text as a name, since TensorFlow's names end in a
/// colon and a number.
OutputSelection parse_selection(const std::string& text, const std::vector<TensorInfo>& outputs) {
  const auto exists = [&](const std::string& name) {
    return name.empty() || std::ranges::count(outputs, name, &TensorInfo::name) > 0;
  };
  if (exists(text)) return {text};
  const std::size_t colon = text.rfind(':');
  const std::string name = colon == std::string::npos ? "" : text.substr(0, colon);
  const std::vector<double> ends =
      split_numbers(text.substr(colon + 1), "..").value_or(std::vector<double>());
  if (!exists(name) || ends.empty() || ends.size() > 2)
    fail("the model has no output '{}'; it has {}", text, describe_tensors(outputs));
  const auto is_channel = [](double number) {
    return number >= 1 && number < 1e9 && number == std::floor(number);
  };
  if (!std::ranges::all_of(ends, is_channel) || ends.back() < ends.front())
    fail("an output's channels are counted from 1, as in '{}:4..6', and not '{}'", name, text);
  return {name, ChannelRange{std::llround(ends.front()) - 1, std::llround(ends.back() - ends.front()) + 1}};
}

/// Chooses the output to display. It prefers colour to a mask and a mask to anything else, and prefers a
/// final result to one that other nodes read.
ImagePort best_output_port(const Graph& graph, const std::vector<TensorInfo>& outputs,
                           const OutputSelection& selection, const FrameOptions& options,
                           const ModelSignature& signature) {
  std::vector<ImagePort> ports;
  for (const TensorInfo& output : outputs) {
    if (const std::optional<ImagePort> port =
            output_port(output, signature.input, signature.size_rule.base_size))
      ports.push_back(*port);
  }
  if (ports.empty())
    fail("the model's result is not a picture: {}{}", describe_tensors(outputs),
         describe_defaults(signature.extras));
  const std::int64_t needed = selection.channels ? selection.channels->first + selection.channels->count : 0;
  const std::int64_t wanted = options.lab.value_or(false) ? 2 : options.mask_as_alpha ? 1 : 3;
  const ImagePort port = std::ranges::max(ports, {}, [&](const ImagePort& each) {
    const auto reads_it = [&](const Node& node) { return std::ranges::count(node.inputs, each.name) > 0; };
    const bool is_state = std::ranges::count(signature.states, each.name, &RecurrentState::output) > 0;
    return std::array{each.channels >= needed, !is_state, each.channels == wanted, each.channels == 1,
                      std::ranges::none_of(graph.nodes, reads_it)};
  });
  if (port.channels < needed)
    fail("the output '{}' has {} channels, and so no channel {}", port.name, port.channels, needed);
  return port;
}

ChannelRange default_channels(const ImagePort& output, const FrameOptions& options) {
  if (options.lab.value_or(false) && output.channels == 3) return {1, 2};  // Channel 0 is L.
  if (options.mask_as_alpha && output.channels == 4) return {3, 1};        // The mask is the alpha.
  return {0, output.channels};
}

OutputKind output_kind_of(const Graph& graph, const ModelSignature& signature, const FrameOptions& options) {
  const ImagePort& output = signature.output;
  const std::int64_t count = signature.selected_channels.count;
  if (options.lab.value_or(false)) {
    if (count != 2) fail("a colouriser gives the 2 channels a and b, but '{}' has {}", output.name, count);
    return OutputKind::LabChroma;
  }
  if (count == 3 || (count == 4 && signature.input.channels == 4)) return OutputKind::Colour;
  if (count == 2) {
    const ValueRange bounds = detection::bounds_of(detection::GraphIndex(graph), output.name);
    return bounds.low >= 0 && bounds.high <= 1 ? OutputKind::Probabilities : OutputKind::TwoScores;
  }
  if (count > 1) return OutputKind::ClassScores;
  if (output.type == DataType::Int32 || output.type == DataType::Int64) return OutputKind::ClassIndex;
  return signature.colours == 1 && output.type != DataType::Bool && !options.mask_as_alpha ? OutputKind::Luma
                                                                                           : OutputKind::Mask;
}

}  // namespace

void choose_output(const Graph& graph, std::vector<TensorInfo> outputs, const FrameOptions& options,
                   ModelSignature& signature) {
  const OutputSelection selection = parse_selection(options.output, outputs);
  if (!selection.name.empty())
    std::erase_if(outputs, [&](const TensorInfo& output) { return output.name != selection.name; });
  signature.output = best_output_port(graph, outputs, selection, options, signature);
  signature.selected_channels = selection.channels.value_or(default_channels(signature.output, options));
  signature.output_kind = output_kind_of(graph, signature, options);
  if (options.mask_as_alpha && !signature.gives_mask())
    fail("the model gives {}, and no mask to use as alpha", signature.gives());
}

}  // namespace impasto
