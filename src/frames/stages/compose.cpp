// The two stages that route around a model what it does not process: alpha, chroma and the colours under
// transparent pixels.
#include "frames/image/alpha.h"
#include "frames/image/yuv.h"
#include "frames/stages/stages.h"

namespace impasto {
namespace {

/// Returns the alpha of a cut-out, which is the mask times the frame's own alpha.
ImageValue cut_out(FrameGraph& graph, const ImageValue& mask, const std::optional<ImageValue>& alpha,
                   Size size) {
  ImageValue coverage = graph.clamp(graph.resize(mask, size, Interpolation::Linear), 0, kWhite);
  if (!alpha) return coverage;
  return graph.apply("Mul", coverage,
                     {graph.affine(graph.resize(*alpha, size, Interpolation::Linear), 1 / kWhite)});
}

/// Combines a model's luma with the frame's own chroma, which has little detail and so is only interpolated.
ImageValue with_chroma(FrameGraph& graph, const ImageValue& luma, const ImageValue& colour) {
  if (colour.channels == 1) return luma;
  const ImageValue chroma =
      graph.apply("Sub", colour, {graph.mix(colour, luma_weights(graph.formats().frame.pixels))});
  return graph.apply("Add", graph.resize(chroma, luma.size, Interpolation::Cubic), {luma});
}

}  // namespace

Stage source_stage(const ModelUse& use) {
  return [&use](FrameGraph& graph, Frame& frame) {
    frame.source = frame.current();
    if (use.bleeds_colours) {
      for (auto& [colour, alpha] : frame.window) colour = bleed_colours(graph, colour, *alpha);
    }
    frame.resized = frame.filled = frame.current().colour;
  };
}

Stage compose_stage(const ModelUse& use, Size size, bool may_defer_shade) {
  return [&use, size, may_defer_shade](FrameGraph& graph, Frame& frame) {
    const ModelSignature& signature = use.signature;
    const bool is_cut_out = use.options.mask_as_alpha;
    auto& [colour, alpha] = frame.current();
    if (frame.shade) {
      if (may_defer_shade && frame.shade->size == colour.size) return;
      colour = graph.apply("Mul", graph.resize(colour, size, Interpolation::Linear),
                           {graph.resize(*frame.shade, size, Interpolation::Linear)});
      frame.shade.reset();
    }
    if (is_cut_out) {
      alpha = cut_out(graph, colour, frame.source.alpha, size);
      colour = frame.source.colour;
    }
    colour = graph.resize(colour, size, Interpolation::Cubic);
    if (signature.output_kind == OutputKind::Luma) colour = with_chroma(graph, colour, frame.filled);
    if (use.passes_alpha) alpha = frame.source.alpha;
    if (signature.gives_alpha() && !signature.takes_alpha())
      alpha = cut_out(graph, *alpha, frame.source.alpha, size);
    // Linear interpolation does not ring, so flat areas of alpha stay exact.
    if (alpha) alpha = graph.resize(*alpha, size, Interpolation::Linear);
    if (use.bleeds_colours)
      colour =
          undo_colour_bleed(graph, colour, graph.apply("Sub", frame.filled, {frame.source.colour}), *alpha);
    frame.is_mask = signature.gives_mask() && !is_cut_out;
    frame.is_linear = use.is_linear() && (signature.gives_picture() || is_cut_out);
  };
}

}  // namespace impasto
