#include "passes/precision.h"

#include <algorithm>
#include <ranges>

namespace impasto {
namespace {

struct Needs {
  bool keeps_type = false;
  bool has_other_readers = false;  ///< Than convolutions, as a source, and correlations.
  bool is_half = false;
};

void note_needs(const Primitive& primitive, std::vector<Needs>& needs) {
  const auto keep_factors = [&](const NormScaleShift& norm) {
    for (const View* view : {&norm.gamma, &norm.beta, &norm.scale, &norm.shift})
      needs[view->storage].keeps_type = true;
  };
  if (const auto* conv = std::get_if<Convolution>(&primitive)) {
    for (const ConvolutionSource& source : conv->sources) {
      if (source.scale) needs[source.scale->storage].keeps_type = true;
      if (source.shift) needs[source.shift->storage].keeps_type = true;
    }
    for (const Upsampled& operand : conv->operands) needs[operand.view.storage].has_other_readers = true;
    if (conv->norm) keep_factors(*conv->norm);
    if (conv->computed) needs[conv->computed->view.storage].keeps_type = true;
    return;
  }
  if (const auto* sums = std::get_if<ConvBackwardWeights>(&primitive)) {
    needs[sums->output.storage].keeps_type = true;
    return;
  }
  for (const View* view : inputs_of(primitive)) needs[view->storage].has_other_readers = true;
  if (const auto* norm = std::get_if<InstanceNormStats>(&primitive)) keep_factors(norm->factors);
  if (std::holds_alternative<Reduce>(primitive) || std::holds_alternative<Random>(primitive))
    needs[outputs_of(primitive)[0]->storage].keeps_type = true;
  if (const auto* norm = std::get_if<LayerNorm>(&primitive)) {
    if (norm->gain) needs[norm->gain->storage].keeps_type = true;
    if (norm->bias) needs[norm->bias->storage].keeps_type = true;
  }
  if (const auto* hot = std::get_if<OneHot>(&primitive))
    needs[hot->values.storage].keeps_type = needs[hot->output.storage].keeps_type = true;
  if (const auto* scatter = std::get_if<Scatter>(&primitive)) {
    for (const View* view : {&scatter->data, &scatter->updates, &scatter->output})
      needs[view->storage].keeps_type = true;
  }
}

/// A half cannot tell the pixels of a large picture apart, so all that positions are computed from keeps its
/// type, back to the convolutions or other steps that it starts from.
void note_positions(const Program& program, std::vector<Needs>& needs) {
  std::vector<bool> is_position(program.storages.size());
  const auto note = [&](const View& view) {
    is_position[view.storage] = true;
    needs[view.storage].keeps_type = true;
  };
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    if (const auto* gather = std::get_if<Gather>(&step->primitive)) note(gather->indices);
    if (const auto* scatter = std::get_if<Scatter>(&step->primitive)) note(scatter->indices);
    if (const auto* hot = std::get_if<OneHot>(&step->primitive)) note(hot->indices);
    if (const auto* top = std::get_if<TopK>(&step->primitive)) note(top->input);
    if (std::holds_alternative<GridSample>(step->primitive)) {
      const std::vector<const View*> inputs = inputs_of(step->primitive);
      for (const View* places : inputs | std::views::drop(1)) note(*places);
    }
    const auto* map = std::get_if<Elementwise>(&step->primitive);
    if (map != nullptr && is_position[map->output.storage]) std::ranges::for_each(map->inputs, note);
  }
}

std::vector<Needs> collect_needs(const Program& program) {
  std::vector<Needs> needs(program.storages.size());
  for (std::size_t id = 0; id < needs.size(); ++id) {
    needs[id].keeps_type = program.storages[id].type != DataType::Float32 || program.storages[id].constant;
  }
  for (const View& view : program.inputs) needs[view.storage].keeps_type = true;
  for (const View& view : program.outputs) needs[view.storage].keeps_type = true;
  for (const Step& step : program.steps) {
    note_needs(step.primitive, needs);
    if (precision_of(step.primitive, program, Precision::Fp16) == Precision::Fp16) continue;
    for (const View* view : outputs_of(step.primitive)) needs[view->storage].keeps_type = true;
  }
  note_positions(program, needs);
  return needs;
}

bool is_small_normalised_map(const Primitive& primitive, int most_pixels) {
  const auto* conv = std::get_if<Convolution>(&primitive);
  return conv != nullptr && conv->norm && conv->output.shape[Row] * conv->output.shape[Column] <= most_pixels;
}

}  // namespace

void mark_wide_storages(Program& program, const WideNodes& nodes) {
  for (const Step& step : program.steps) {
    if (!nodes.contains(step.name)) continue;
    for (const View* view : outputs_of(step.primitive)) program.storages[view->storage].is_wide = true;
  }
}

Precision precision_of(const Primitive& primitive, const Program& program, Precision precision) {
  // A fusion may ask about a step whose storages are yet to be made.
  const auto is_wide = [&](const View* view) {
    return view->storage >= 0 && view->storage < std::ssize(program.storages) &&
           program.storages[view->storage].is_wide;
  };
  return std::ranges::any_of(inputs_of(primitive), is_wide) ||
                 std::ranges::any_of(outputs_of(primitive), is_wide)
             ? Precision::Fp32
             : precision;
}

void store_activations_as_fp16(Program& program, int exact_map_limit) {
  std::vector<Needs> needs = collect_needs(program);

  const auto is_half = [&](const View* view) { return needs[view->storage].is_half; };
  for (const Step& step : program.steps) {
    const bool multiplies = std::holds_alternative<Convolution>(step.primitive) ||
                            std::holds_alternative<MatMul>(step.primitive) ||
                            std::holds_alternative<Attention>(step.primitive) ||
                            std::holds_alternative<ChannelAttention>(step.primitive);
    Needs& output = needs[outputs_of(step.primitive)[0]->storage];
    if (output.keeps_type || is_small_normalised_map(step.primitive, exact_map_limit)) continue;
    output.is_half = output.is_half || multiplies || !output.has_other_readers ||
                     std::ranges::any_of(inputs_of(step.primitive), is_half);
  }

  for (Step& step : program.steps) {
    for (const std::vector<View*>& views : {inputs_of(step.primitive), outputs_of(step.primitive)}) {
      for (View* view : views) {
        if (is_half(view)) view->type = program.storages[view->storage].type = DataType::Float16;
      }
    }
  }
}

}  // namespace impasto
