#include "passes/precision.h"

#include <algorithm>
#include <ranges>

namespace impasto {
namespace {

struct TypeConstraints {
  bool keeps_type = false;
  /// Whether anything reads the storage other than a convolution, as a source, or a weight gradient.
  bool has_other_readers = false;
  bool is_fp16 = false;
};

void add_constraints(const Primitive& primitive, std::vector<TypeConstraints>& constraints) {
  const auto keep_factors = [&](const NormScaleShift& norm) {
    for (const View* view : {&norm.gamma, &norm.beta, &norm.scale, &norm.shift})
      constraints[view->storage].keeps_type = true;
  };
  if (const auto* conv = std::get_if<Convolution>(&primitive)) {
    for (const ConvolutionSource& source : conv->sources) {
      if (source.scale) constraints[source.scale->storage].keeps_type = true;
      if (source.shift) constraints[source.shift->storage].keeps_type = true;
    }
    for (const Upsampled& operand : conv->operands)
      constraints[operand.view.storage].has_other_readers = true;
    if (conv->norm) keep_factors(*conv->norm);
    if (conv->computed) constraints[conv->computed->view.storage].keeps_type = true;
    return;
  }
  if (const auto* wgrad = std::get_if<ConvBackwardWeights>(&primitive)) {
    constraints[wgrad->output.storage].keeps_type = true;
    return;
  }
  for (const View* view : inputs_of(primitive)) constraints[view->storage].has_other_readers = true;
  if (const auto* norm = std::get_if<InstanceNormStats>(&primitive)) keep_factors(norm->factors);
  if (std::holds_alternative<Reduce>(primitive) || std::holds_alternative<Random>(primitive))
    constraints[outputs_of(primitive)[0]->storage].keeps_type = true;
  if (const auto* norm = std::get_if<LayerNorm>(&primitive)) {
    if (norm->gain) constraints[norm->gain->storage].keeps_type = true;
    if (norm->bias) constraints[norm->bias->storage].keeps_type = true;
  }
  if (const auto* hot = std::get_if<OneHot>(&primitive))
    constraints[hot->values.storage].keeps_type = constraints[hot->output.storage].keeps_type = true;
  if (const auto* scatter = std::get_if<Scatter>(&primitive)) {
    for (const View* view : {&scatter->data, &scatter->updates, &scatter->output})
      constraints[view->storage].keeps_type = true;
  }
}

/// Keeps the types of coordinates and indices, and of the element-wise steps that compute them. fp16 cannot
/// tell the pixels of a large picture apart.
void keep_position_types(const Program& program, std::vector<TypeConstraints>& constraints) {
  std::vector<bool> is_position(program.storages.size());
  const auto note = [&](const View& view) {
    is_position[view.storage] = true;
    constraints[view.storage].keeps_type = true;
  };
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    if (const auto* gather = std::get_if<Gather>(&step->primitive)) note(gather->indices);
    if (const auto* scatter = std::get_if<Scatter>(&step->primitive)) note(scatter->indices);
    if (const auto* hot = std::get_if<OneHot>(&step->primitive)) note(hot->indices);
    if (const auto* top = std::get_if<TopK>(&step->primitive)) note(top->input);
    if (std::holds_alternative<GridSample>(step->primitive)) {
      const std::vector<const View*> inputs = inputs_of(step->primitive);
      for (const View* coordinates : inputs | std::views::drop(1)) note(*coordinates);
    }
    const auto* map = std::get_if<Elementwise>(&step->primitive);
    if (map != nullptr && is_position[map->output.storage]) std::ranges::for_each(map->inputs, note);
  }
}

std::vector<TypeConstraints> collect_constraints(const Program& program) {
  std::vector<TypeConstraints> constraints(program.storages.size());
  for (std::size_t id = 0; id < constraints.size(); ++id) {
    constraints[id].keeps_type =
        program.storages[id].type != DataType::Float32 || program.storages[id].constant;
  }
  for (const View& view : program.inputs) constraints[view.storage].keeps_type = true;
  for (const View& view : program.outputs) constraints[view.storage].keeps_type = true;
  for (const Step& step : program.steps) {
    add_constraints(step.primitive, constraints);
    if (precision_of(step.primitive, program, Precision::Fp16) == Precision::Fp16) continue;
    for (const View* view : outputs_of(step.primitive)) constraints[view->storage].keeps_type = true;
  }
  keep_position_types(program, constraints);
  return constraints;
}

bool is_small_normalised_map(const Primitive& primitive, int max_pixels) {
  const auto* conv = std::get_if<Convolution>(&primitive);
  return conv != nullptr && conv->norm && conv->output.shape[Row] * conv->output.shape[Column] <= max_pixels;
}

}  // namespace

void mark_fp32_storages(Program& program, const Fp32Nodes& nodes) {
  for (const Step& step : program.steps) {
    if (!nodes.contains(step.name)) continue;
    for (const View* view : outputs_of(step.primitive)) program.storages[view->storage].needs_fp32 = true;
  }
}

Precision precision_of(const Primitive& primitive, const Program& program, Precision precision) {
  // A fusion may ask about a candidate whose storages are not allocated yet.
  const auto needs_fp32 = [&](const View* view) {
    return view->storage >= 0 && view->storage < std::ssize(program.storages) &&
           program.storages[view->storage].needs_fp32;
  };
  return std::ranges::any_of(inputs_of(primitive), needs_fp32) ||
                 std::ranges::any_of(outputs_of(primitive), needs_fp32)
             ? Precision::Fp32
             : precision;
}

void store_activations_as_fp16(Program& program, int fp32_norm_pixel_limit) {
  std::vector<TypeConstraints> constraints = collect_constraints(program);

  const auto is_fp16 = [&](const View* view) { return constraints[view->storage].is_fp16; };
  for (const Step& step : program.steps) {
    const bool is_gemm = std::holds_alternative<Convolution>(step.primitive) ||
                         std::holds_alternative<MatMul>(step.primitive) ||
                         std::holds_alternative<Attention>(step.primitive) ||
                         std::holds_alternative<ChannelAttention>(step.primitive);
    TypeConstraints& output = constraints[outputs_of(step.primitive)[0]->storage];
    if (output.keeps_type || is_small_normalised_map(step.primitive, fp32_norm_pixel_limit)) continue;
    output.is_fp16 = output.is_fp16 || is_gemm || !output.has_other_readers ||
                     std::ranges::any_of(inputs_of(step.primitive), is_fp16);
  }

  for (Step& step : program.steps) {
    for (const std::vector<View*>& views : {inputs_of(step.primitive), outputs_of(step.primitive)}) {
      for (View* view : views) {
        if (is_fp16(view)) view->type = program.storages[view->storage].type = DataType::Float16;
      }
    }
  }
}

}  // namespace impasto
