// The stages that convert pixels and colours.
#include "frames/stages/stages.h"

#include <cmath>
#include <utility>

#include "base/elements.h"
#include "frames/image/colour.h"
#include "frames/image/pixels.h"

namespace impasto {
namespace {

/// Replaces +infinity with white, and NaN and -infinity with black. A single NaN would otherwise spread over
/// the image, and persist in a recurrent state.
ImageValue sanitize(FrameGraph& graph, const ImageValue& image) {
  constexpr double kMaxFinite = 1e30;
  const ImageValue is_finite = graph.apply("Less", graph.apply("Abs", image), {graph.number(kMaxFinite)});
  const ImageValue flags = graph.apply("Where", is_finite, {graph.number(0), graph.number(1)});
  graph.statistic(Statistic::NonFinite, "ReduceMax", as_stored(graph, flags, graph.formats().result));
  const GraphValue is_bright = graph.node("Greater", {image, graph.number(0)});
  return graph.apply("Where", is_finite,
                     {image, graph.node("Where", {is_bright, graph.number(kWhite), graph.number(0)})});
}

/// One of the colour adjustments, each of which is an operator of the domain `impasto`.
struct Adjustment {
  const char* key;
  const char* op;
  double amount;
  double neutral;
  bool needs_rgb;
};

std::array<Adjustment, 3> adjustments_of(const FrameOptions& options) {
  return {{{kSaturationKey, "impasto.Saturation", options.saturation, 1, true},
           {kHueKey, "impasto.Hue", options.hue - std::floor(options.hue), 0, true},
           {kContrastKey, "impasto.Contrast", options.contrast, 1, false}}};
}

}  // namespace

FrameProgram build_frame_program(const Stages& stages, const FrameFormats& formats,
                                 const LiveParameters& live) {
  FrameGraph graph(formats, live);
  Frame frame;
  for (const Stage& stage : stages) stage(graph, frame);
  return std::move(graph).finish();
}

Stage decode_stage(int count) {
  return [count](FrameGraph& graph, Frame& frame) {
    const TextureFormat& format = graph.formats().frame;
    frame.is_linear = format.pixels.linear;
    for (int index = 0; index < count; ++index) {
      auto& [colour, alpha] = frame.window.emplace_back(read_pixels(graph, format));
      if (!holds_floats(format.pixels)) continue;
      colour = sanitize(graph, colour);
      if (alpha) alpha = sanitize(graph, *alpha);
    }
    frame.original = frame.current();
  };
}

Stage transfer_stage(bool to_linear) {
  return [to_linear](FrameGraph& graph, Frame& frame) {
    if (frame.is_mask) return;
    for (ColourAlpha& picture : frame.window)
      picture.colour = convert_transfer(graph, picture.colour, frame.is_linear, to_linear);
    frame.is_linear = to_linear;
  };
}

Stage clamp_stage() {
  return [](FrameGraph& graph, Frame& frame) {
    frame.current().colour = graph.clamp(frame.current().colour, 0, kWhite);
  };
}

bool has_grading(const FrameOptions& options, const LiveParameters& live) {
  return options.lut || std::ranges::any_of(adjustments_of(options), [&](const Adjustment& each) {
           return each.amount != each.neutral || live.contains(each.key);
         });
}

Stage grade_stage(const FrameOptions& options) {
  return [&options](FrameGraph& graph, Frame& frame) {
    ImageValue& colour = frame.current().colour;
    bool is_clamped = false;
    for (const auto& [key, op, amount, neutral, needs_rgb] : adjustments_of(options)) {
      if (amount == neutral && !graph.is_live(key)) continue;
      // The adjustments apply to the colours as they would be displayed, without any overshoot.
      if (!std::exchange(is_clamped, true)) colour = graph.clamp(colour, 0, kWhite);
      if (needs_rgb && colour.channels != 3) continue;
      colour =
          graph.apply(op, colour, {graph.parameter(key, scalar_tensor(amount))}, {{"axis", std::int64_t{1}}});
    }
    if (options.lut) colour = apply_lut(graph, colour, *options.lut);
  };
}

Stage compare_stage() {
  return [](FrameGraph& graph, Frame& frame) {
    const FrameFormats& formats = graph.formats();
    const Size whole = formats.result.upright_size();
    const auto beside = [&](const ImageValue& before, const ImageValue& after, Interpolation interpolation) {
      const Size left{whole.width - after.size.width, whole.height};
      const std::int64_t channels = std::max(before.channels, after.channels);
      return ImageValue{graph.concat({graph.expand(graph.resize(before, left, interpolation), channels, left),
                                      graph.expand(after, channels, after.size)},
                                     3),
                        channels, whole};
    };
    auto& [colour, alpha] = frame.current();
    const auto& [old_colour, old_alpha] = frame.original;
    if (alpha || old_alpha) {
      alpha = beside(
          old_alpha ? *old_alpha : graph.filled(kWhite, {whole.width - colour.size.width, whole.height}),
          alpha ? *alpha : graph.filled(kWhite, colour.size), Interpolation::Linear);
    }
    colour =
        beside(convert_transfer(graph, old_colour, formats.frame.pixels.linear, formats.result.pixels.linear),
               colour, Interpolation::Cubic);
  };
}

Stage encode_stage() {
  return [](FrameGraph& graph, Frame& frame) {
    if (frame.shade) return write_shaded(graph, frame.current().colour, *frame.shade, graph.formats().result);
    write_pixels(graph, frame.current(), graph.formats().result);
  };
}

}  // namespace impasto
