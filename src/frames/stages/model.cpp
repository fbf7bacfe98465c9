// The stage that runs a model.
#include "base/shape.h"
#include "frames/image/colour.h"
#include "frames/image/lab.h"
#include "frames/image/pixels.h"
#include "frames/stages/model_inputs.h"
#include "frames/stages/model_outputs.h"

namespace impasto {
namespace {

ImageValue run_whole(FrameGraph& graph, const ModelUse& use, const ModelInputs& inputs,
                     std::span<const ImageValue> pictures) {
  const ModelSignature& signature = use.signature;
  NamedValues bindings = inputs.bind(pictures);
  for (const Recurrence& state : signature.states) {
    TensorInfo declared = state.input;
    declared.name = graph.fresh_name(declared.name);
    bindings[state.input.name] =
        graph.state(declared, state.first_shape(use.placement.fit.size, signature.state_scale));
  }
  const NamedValues outputs = graph.append_model(use.graph, use.prefix, bindings);
  for (const Recurrence& state : signature.states)
    graph.set_next(bindings.at(state.input.name), outputs.at(state.output));
  return signature.shown_result(graph, outputs, pictures[0].size);
}

/// A tile's inputs and the blended result are placeholders, which the runner of the tiles supplies.
ImageValue run_in_tiles(FrameGraph& graph, const ModelUse& use, const ModelInputs& inputs) {
  const Placement& placement = use.placement;
  const GraphValue blend = graph.placeholder(graph.fresh_name("blend"));
  BlendedTiling tiling{.first_node = graph.node_count(),
                       .output = blend.name,
                       .tile = *placement.tile,
                       .overlap = placement.overlap,
                       .margin = use.signature.sizing.margin,
                       .alignment = placement.alignment};
  std::vector<ImageValue> tiles;
  for (const ImageValue& picture : inputs.pictures()) {
    tiles.push_back({graph.placeholder(graph.fresh_name("tile")), picture.channels, tiling.tile});
    tiling.inputs.push_back(picture.name);
    tiling.tile_inputs.push_back(tiles.back().name);
  }
  const ImageValue result = run_whole(graph, use, inputs, tiles);
  tiling.tile_output = result.name;
  tiling.end_node = graph.node_count();
  graph.set_tiling(std::move(tiling));
  return {blend, result.channels, use.signature.result_size(placement.fit.size)};
}

/// Cuts off what the padding of a picture of this size has added to the result.
ImageValue without_padding(FrameGraph& graph, const ModelUse& use, const ImageValue& result, Size picture) {
  const Fit& fit = use.placement.fit;
  if (fit.resized) return result;
  const Sizing& sizing = use.signature.sizing;
  const std::int64_t border = fit.before - sizing.margin;
  return graph.crop(result, border > 0 ? sizing.scaled({border, border}) : Size{}, sizing.scaled(picture));
}

/// Adds the statistics that `ResultCheck` reads. For a depth map, it gives the range that is shown.
std::optional<Extremes> measure(FrameGraph& graph, const ModelUse& use, const ImageValue& result) {
  const ModelSignature& signature = use.signature;
  // It is turned as the picture is, so that a tile of the statistics needs what a tile of the picture does.
  const ImageValue stored = as_stored(graph, result, graph.formats().result);
  const GraphValue mean = graph.statistic(Statistic::Mean, "ReduceMean", stored);
  if (signature.output_kind == OutputKind::Depth) {
    Extremes own{graph.statistic(Statistic::Min, "ReduceMin", stored),
                 graph.statistic(Statistic::Max, "ReduceMax", stored)};
    if (!use.options.steady) return own;
    const Extremes last{graph.image_state(graph.fresh_name("min"), 1, {1, 1}),
                        graph.image_state(graph.fresh_name("max"), 1, {1, 1})};
    Extremes range = steadied(graph, last, own, mean);
    graph.set_next(last.lowest, range.lowest);
    graph.set_next(last.highest, range.highest);
    return range;
  }
  if (signature.restores_picture() && signature.evidence == Evidence::None && !use.options.out_range) {
    // A hint at the value range is not worth another pass over the whole result.
    constexpr std::int64_t kRowStep = 16;
    graph.statistic(Statistic::Min, "ReduceMin",
                    graph.node("Slice", {stored, graph.integers({0}), graph.integers({kMaxElements}),
                                         graph.integers({2}), graph.integers({kRowStep})}));
  }
  return std::nullopt;
}

/// Joins a colouriser's a and b with the picture's own lightness, at the picture's size.
ImageValue colourised(FrameGraph& graph, const ImageValue& picture, const ImageValue& chroma,
                      bool is_linear) {
  const ImageValue light = lightness(graph, with_transfer(graph, picture, is_linear, true));
  const ImageValue colour = from_lab(graph, light, graph.resize(chroma, picture.size, Interpolation::Linear));
  return with_transfer(graph, colour, true, is_linear);
}

}  // namespace

Stage model_stage(const ModelUse& use) {
  return [&use](FrameGraph& graph, Frame& frame) {
    const ImageValue seen = frame.current().colour;
    const ModelInputs inputs(graph, use, frame.window);
    const ImageValue padded = use.placement.tile ? run_in_tiles(graph, use, inputs)
                                                 : run_whole(graph, use, inputs, inputs.pictures());
    const ImageValue result = without_padding(graph, use, padded, seen.size);
    ColourAlpha picture =
        result_picture(graph, result, use.signature, use.options, measure(graph, use, result));
    if (use.signature.output_kind == OutputKind::LabChroma)
      picture.colour = colourised(graph, seen, picture.colour, use.is_linear());
    frame.window = {picture};
  };
}

}  // namespace impasto
