#include "effects/stages.h"

#include <array>
#include <cmath>

#include "effects/filters.h"

namespace impasto::effects {
namespace {

/// The indices of the elements of the tensor from `pack_settings`.
enum class Setting : std::uint8_t {
  SquaredThreshold,
  EdgeValue,
  ShadeGain,
  ShadeOffset,
  FeedbackRate,
  FeedbackWeight,
  Smoothing
};

constexpr const char* kHasHistory = "impasto.effects/is_warm";
constexpr const char* kLastOutput = "impasto.effects/last_output";

GraphValue setting(FrameGraph& graph, const DeviceTensor& settings, Setting which) {
  return graph.slice(graph.bound_input("impasto.effects/settings", settings), 0, static_cast<int>(which), 1);
}

/// Returns a setting, or 0 in the first frame, which has no earlier frame to blend in.
GraphValue history_weight(FrameGraph& graph, const DeviceTensor& settings, Setting which) {
  if (!graph.contains(kHasHistory)) {
    const ImageValue has_history = graph.image_state(kHasHistory, 1, {1, 1});
    graph.set_next(has_history, graph.node("Max", {has_history, graph.number(1)}));
  }
  return graph.node("Mul", {graph.find(kHasHistory), setting(graph, settings, which)});
}

}  // namespace

Tensor pack_settings(const EffectSettings& settings) {
  const std::array numbers{std::pow(*settings.edge_threshold * kEdgeUnit, 2),
                           kWhite * (1 - *settings.edge_intensity),
                           settings.edge_opacity / kWhite,
                           1 - settings.edge_opacity,
                           settings.feedback_rate,
                           1 - settings.frame_share,
                           settings.smoothing};
  static_assert(numbers.size() == static_cast<int>(Setting::Smoothing) + 1);
  return Tensor::floats({std::ssize(numbers)}, {numbers.begin(), numbers.end()});
}

Stage resize_stage(Size size, Interpolation interpolation) {
  return [=](FrameGraph& graph, Frame& frame) {
    for (ColourAlpha& picture : frame.window)
      picture.colour = graph.resize(picture.colour, size, interpolation);
    frame.resized = frame.current().colour;
  };
}

Stage feedback_stage(const DeviceTensor& settings, const DeviceTensor& noise, std::int64_t channels) {
  return [=](FrameGraph& graph, Frame& frame) {
    const Size size = frame.resized.size;
    const ImageValue feedback = apply_feedback(graph, graph.image_state(kLastOutput, channels, size),
                                               setting(graph, settings, Setting::FeedbackRate),
                                               {graph.bound_input("impasto.effects/noise", noise), 1, size});
    const GraphValue weight = history_weight(graph, settings, Setting::FeedbackWeight);
    for (ColourAlpha& picture : frame.window)
      picture.colour = crossfade(graph, picture.colour, feedback, weight);
  };
}

Stage edge_stage(const DeviceTensor& settings) {
  return [=](FrameGraph& graph, Frame& frame) {
    for (ColourAlpha& picture : frame.window) {
      picture.colour = find_edges(graph, picture.colour, setting(graph, settings, Setting::SquaredThreshold),
                                  setting(graph, settings, Setting::EdgeValue));
    }
    const ImageValue scaled =
        graph.apply("Mul", frame.current().colour, {setting(graph, settings, Setting::ShadeGain)});
    frame.shade = graph.apply("Add", scaled, {setting(graph, settings, Setting::ShadeOffset)});
  };
}

Stage keep_output_stage() {
  return [](FrameGraph& graph, Frame& frame) {
    graph.set_next(graph.find(kLastOutput),
                   graph.resize(frame.current().colour, frame.resized.size, Interpolation::Linear));
  };
}

Stage smoothing_stage(const DeviceTensor& settings) {
  return [=](FrameGraph& graph, Frame& frame) {
    const ImageValue& input = frame.resized;
    ImageValue& result = frame.current().colour;
    const ImageValue last_input = graph.image_state("impasto.effects/last_input", input.channels, input.size);
    const ImageValue last_result =
        graph.image_state("impasto.effects/last_result", result.channels, result.size);
    const ImageValue weight = graph.apply("Mul", static_mask(graph, input, last_input),
                                          {history_weight(graph, settings, Setting::Smoothing)});
    result = crossfade(graph, result, last_result, graph.resize(weight, result.size, Interpolation::Linear));
    graph.set_next(last_input, input);
    graph.set_next(last_result, result);
  };
}

}  // namespace impasto::effects
