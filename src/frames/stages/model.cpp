// The stage that runs a model.
#include "base/shape.h"
#include "frames/image/colour.h"
#include "frames/image/lab.h"
#include "frames/image/pixels.h"
#include "frames/stages/model_inputs.h"
#include "frames/stages/model_outputs.h"

namespace impasto {
namespace {

ImageValue run_untiled(FrameGraph& graph, const ModelUse& use, const ModelInputs& inputs,
                       std::span<const ImageValue> pictures) {
  const ModelSignature& signature = use.signature;
  NamedValues bindings = inputs.bind(pictures);
  for (const RecurrentState& state : signature.states) {
    TensorInfo declared = state.input;
    declared.name = graph.fresh_name(declared.name);
    bindings[state.input.name] =
        graph.state(declared, state.initial_shape(use.strategy.fit.size, signature.state_scale));
  }
  const NamedValues outputs = graph.append_model(use.graph, use.prefix, bindings);
  for (const RecurrentState& state : signature.states)
    graph.set_next(bindings.at(state.input.name), outputs.at(state.output));
  return signature.selected_output(graph, outputs, pictures[0].size);
}

/// Adds the model as a subgraph that runs in blended tiles. A tile's inputs and the blended result are
/// placeholders, which the tile runner supplies.
ImageValue run_in_tiles(FrameGraph& graph, const ModelUse& use, const ModelInputs& inputs) {
  const FitStrategy& strategy = use.strategy;
  const GraphValue blend = graph.placeholder(graph.fresh_name("blend"));
  BlendedTiling tiling{.first_node = graph.node_count(),
                       .output = blend.name,
                       .tile = *strategy.tile,
                       .overlap = strategy.overlap,
                       .margin = use.signature.size_rule.margin,
                       .alignment = strategy.alignment};
  std::vector<ImageValue> tiles;
  for (const ImageValue& picture : inputs.pictures()) {
    tiles.push_back({graph.placeholder(graph.fresh_name("tile")), picture.channels, tiling.tile});
    tiling.inputs.push_back(picture.name);
    tiling.tile_inputs.push_back(tiles.back().name);
  }
  const ImageValue result = run_untiled(graph, use, inputs, tiles);
  tiling.tile_output = result.name;
  tiling.end_node = graph.node_count();
  graph.set_tiling(std::move(tiling));
  return {blend, result.channels, use.signature.result_size(strategy.fit.size)};
}

/// Crops from the result what the input's padding has added. `picture` is the size before padding.
ImageValue without_padding(FrameGraph& graph, const ModelUse& use, const ImageValue& result, Size picture) {
  const InputFit& fit = use.strategy.fit;
  if (fit.resized) return result;
  const SizeRule& size_rule = use.signature.size_rule;
  const std::int64_t border = fit.pad_before - size_rule.margin;
  return graph.crop(result, border > 0 ? size_rule.scaled({border, border}) : Size{},
                    size_rule.scaled(picture));
}

/// Adds the statistics that `ResultCheck` reads. For a depth map, it returns the display range.
std::optional<MinMax> add_statistics(FrameGraph& graph, const ModelUse& use, const ImageValue& result) {
  const ModelSignature& signature = use.signature;
  // The output is reoriented like the result, so that a tile of the statistics needs the same inputs as a
  // tile of the result.
  const ImageValue stored = as_stored(graph, result, graph.formats().result);
  const GraphValue mean = graph.statistic(Statistic::Mean, "ReduceMean", stored);
  if (signature.output_kind == OutputKind::Depth) {
    MinMax own{graph.statistic(Statistic::Min, "ReduceMin", stored),
               graph.statistic(Statistic::Max, "ReduceMax", stored)};
    if (!use.options.steady) return own;
    const MinMax last{graph.image_state(graph.fresh_name("min"), 1, {1, 1}),
                      graph.image_state(graph.fresh_name("max"), 1, {1, 1})};
    MinMax range = smoothed_range(graph, last, own, mean);
    graph.set_next(last.min, range.min);
    graph.set_next(last.max, range.max);
    return range;
  }
  if (signature.restores_picture() && signature.range_source == RangeSource::Default &&
      !use.options.out_range) {
    // The minimum only feeds a warning about the value range, so it is taken over a subset of the rows.
    constexpr std::int64_t kRowStep = 16;
    graph.statistic(Statistic::Min, "ReduceMin",
                    graph.node("Slice", {stored, graph.integers({0}), graph.integers({kMaxElements}),
                                         graph.integers({2}), graph.integers({kRowStep})}));
  }
  return std::nullopt;
}

/// Combines a colouriser's a and b with the frame's own lightness, at the frame's size.
ImageValue colourised(FrameGraph& graph, const ImageValue& picture, const ImageValue& chroma,
                      bool is_linear) {
  const ImageValue light = lightness(graph, convert_transfer(graph, picture, is_linear, true));
  const ImageValue colour = from_lab(graph, light, graph.resize(chroma, picture.size, Interpolation::Linear));
  return convert_transfer(graph, colour, true, is_linear);
}

}  // namespace

Stage model_stage(const ModelUse& use) {
  return [&use](FrameGraph& graph, Frame& frame) {
    const ImageValue source = frame.current().colour;
    const ModelInputs inputs(graph, use, frame.window);
    const ImageValue padded = use.strategy.tile ? run_in_tiles(graph, use, inputs)
                                                : run_untiled(graph, use, inputs, inputs.pictures());
    const ImageValue result = without_padding(graph, use, padded, source.size);
    ColourAlpha picture =
        decode_output(graph, result, use.signature, use.options, add_statistics(graph, use, result));
    if (use.signature.output_kind == OutputKind::LabChroma)
      picture.colour = colourised(graph, source, picture.colour, use.is_linear());
    frame.window = {picture};
  };
}

}  // namespace impasto
