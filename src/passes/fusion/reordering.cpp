// Swaps a step with its producer. This runs before element-wise steps are merged, so an expression has at
// most one instruction.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

bool is_float_map(const Elementwise& map) {
  return map.arithmetic == DataType::Float32 && map.output.type == DataType::Float32 &&
         !map.expr.is_identity();
}

/// Whether the instruction adds something to the input `x`, or multiplies it by something.
bool is_affine_in(const Instruction& instruction, const ExprArg& x) {
  const auto& [op, arguments] = instruction;
  if (op == Op::Div) return arguments[1] != x;
  return op == Op::Add || op == Op::Sub || (op == Op::Mul && arguments[0] != arguments[1]);
}

// Moving work before an upsampling.

/// Whether each output is a weighted mean, so that adding a constant commutes with the step.
bool averages(const Resample::Axis& table) {
  for (auto first = table.weights.begin(); first != table.weights.end(); first += table.taps) {
    if (std::abs(std::accumulate(first, first + table.taps, 0.0) - 1) > 1e-6) return false;
  }
  return true;
}

bool is_upsampling(const Resample& resample) {
  return resample.output.count() > resample.input.count() && averages(resample.rows) &&
         averages(resample.columns);
}

/// Replaces the step `reader` with `small` at the low resolution, followed by the upsampling.
template <class Kind>
void upsample_after(Rewriter& rewriter, StepId reader, const Kind& small, Resample resample) {
  Shape shape = resample.input.shape;
  shape[Channel] = small.output.shape[Channel];
  resample.input = rewriter.compute_before(reader, small, shape, small.output);
  resample.output = small.output;
  rewriter.replace(reader, std::move(resample));
}

bool hoist(Rewriter& rewriter, const Resample& resample, StepId reader, Convolution conv) {
  View& source = conv.sources[0].view;
  if (!conv.is_pointwise() || !same_elements(source, resample.output)) return false;
  // Interpolating more channels than before could cost more than the smaller GEMM saves.
  if (conv.output_channels() > conv.input_channels() && !nearest_upsample_factor(resample)) return false;
  if (!suits_conv_source(resample.input) || !is_upsampling(resample)) return false;
  source = resample.input;
  upsample_after(rewriter, reader, conv, resample);
  return true;
}

bool hoist(Rewriter& rewriter, const Resample& resample, StepId reader, const Elementwise& map) {
  std::optional<Consumer> consumer = as_consumer(resample.output, map, rewriter.program());
  if (!consumer || !is_float_map(map) || !is_upsampling(resample)) return false;
  const bool picks = resample.rows.taps == 1 && resample.columns.taps == 1;
  if (!picks && !is_affine_in(map.expr.instructions[0], ExprArg::input(consumer->producer_input)))
    return false;

  std::vector<View>& inputs = consumer->map.inputs;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (index == consumer->producer_input) continue;
    if (!is_uniform(inputs[index])) return false;
    inputs[index].shape = resample.input.shape;
  }
  inputs[consumer->producer_input] = resample.input;
  upsample_after(rewriter, reader, consumer->map, resample);
  return true;
}

// Moving work into the parts of a concatenation.

/// Whether a further element-wise step on this value could be fused into a convolution's epilogue.
bool can_join_epilogue(const Rewriter& rewriter, View value) {
  constexpr int kMaxChainLength = 8;
  for (int length = 0; length < kMaxChainLength && rewriter.only_reader(value.storage); ++length) {
    if (!rewriter.program().is_whole(value)) return false;
    const StepId writer = *rewriter.writer(value.storage);
    const auto* map = rewriter.get<Elementwise>(writer);
    if (map == nullptr || map->inputs.empty()) return rewriter.get<Convolution>(writer) != nullptr;
    value = map->inputs[main_input(*map)];
  }
  return false;
}

bool hoist(Rewriter& rewriter, Concat concat, StepId reader, const Elementwise& map) {
  const auto is_private = [&](const View& part) { return rewriter.only_reader(part.storage).has_value(); };
  const auto can_fuse = [&](const View& part) { return can_join_epilogue(rewriter, part); };
  if (!is_float_map(map) || !std::ranges::all_of(concat.inputs, is_private) ||
      std::ranges::none_of(concat.inputs, can_fuse)) {
    return false;
  }
  const std::optional<Consumer> consumer = as_consumer(concat.output, map, rewriter.program());
  if (!consumer) return false;

  std::int64_t start = 0;
  for (View& part : concat.inputs) {
    Elementwise piece = consumer->map;
    const std::int64_t extent = part.shape[concat.axis];
    for (View& input : piece.inputs)
      input = input.storage == concat.output.storage ? part : sliced(input, concat.axis, start, extent);
    start += extent;
    part = rewriter.compute_before(reader, piece, part.shape, part);
  }
  concat.output = consumer->map.output;
  rewriter.replace(reader, std::move(concat));
  return true;
}

// Moving work after a downsampling.

/// Returns the step that computes `part` by scaling an image by a number, if `part` has only one reader.
std::optional<Elementwise> scaling_into(const Rewriter& rewriter, const View& part) {
  const std::optional<StepId> writer =
      rewriter.only_reader(part.storage) ? rewriter.writer(part.storage) : std::nullopt;
  const auto* map = writer ? rewriter.get<Elementwise>(*writer) : nullptr;
  if (map == nullptr || map->inputs.size() != 1 || !rewriter.program().is_whole(part)) return std::nullopt;
  const std::optional<BinaryStep> step = as_binary_step(*map, map->inputs[0].storage);
  return step && step->factor() ? reindexed_as_output(*map, part) : std::nullopt;
}

/// Downsamples images with few channels, such as frames, masks and flows, before they are concatenated.
bool hoist(Rewriter& rewriter, Concat concat, StepId reader, const Resample& resample) {
  const std::optional<Concat> joined = as_image_concat(concat, resample.input);
  const auto has_few_channels = [](const View& part) {
    return part.shape[Channel] <= kMaxStridedChannels && part.type == DataType::Float32;
  };
  if (!joined || resample.output.count() >= resample.input.count() ||
      !std::ranges::all_of(joined->inputs, has_few_channels))
    return false;
  concat = {.axis = Channel, .output = resample.output};
  for (const View& part : joined->inputs) {
    Shape shape = resample.output.shape;
    shape[Channel] = part.shape[Channel];
    std::optional<Elementwise> scaling = scaling_into(rewriter, part);
    Resample small = resample;
    small.input = scaling ? scaling->inputs[0] : part;
    View result = rewriter.compute_before(reader, small, shape, small.input);
    if (scaling) {
      scaling->inputs = {result};
      result = rewriter.compute_before(reader, *scaling, shape, result);
    }
    concat.inputs.push_back(result);
  }
  rewriter.replace(reader, std::move(concat));
  return true;
}

// Moving a scale from a GEMM's output to its smaller operand, as for the scores of attention.

bool hoist(Rewriter& rewriter, MatMul gemm, StepId reader, const Elementwise& map) {
  if (!is_float_map(map)) return false;
  const std::optional<Consumer> consumer = as_consumer(gemm.output, map, rewriter.program());
  View& smaller = gemm.left.count() <= gemm.right.count() ? gemm.left : gemm.right;
  if (!consumer || smaller.count() >= gemm.output.count()) return false;
  // A matrix that is broadcast over the batch would be copied for each batch item.
  if (distinct_count(smaller) < smaller.count()) return false;
  const auto& [op, arguments] = consumer->map.expr.instructions[0];
  const ExprArg result = ExprArg::input(consumer->producer_input);
  if ((op != Op::Mul && (op != Op::Div || arguments[0] != result)) || arguments[0] == arguments[1])
    return false;

  Elementwise scaling = consumer->map;
  scaling.inputs[consumer->producer_input] = smaller;
  if (scaling.inputs.size() > 1) {  // Each matrix has its own scale, such as a head's temperature.
    View& scales = scaling.inputs[1 - consumer->producer_input];
    const int rows = scales.rank() - 2;
    if (varies_along(scales, rows) || varies_along(scales, rows + 1)) return false;
    scales = broadcast(sliced(sliced(scales, rows, 0, 1), rows + 1, 0, 1), smaller.shape);
  }
  smaller = rewriter.compute_before(reader, std::move(scaling), smaller.shape, smaller);
  gemm.output = consumer->map.output;
  rewriter.replace(reader, std::move(gemm));
  return true;
}

/// Swaps two steps. On success, the step `reader` has become one like `writer`, whose result is then unused.
bool hoist(Rewriter& rewriter, StepId writer, StepId reader) {
  const Primitive& earlier = rewriter.primitive(writer);
  if (!std::holds_alternative<Resample>(earlier) && !std::holds_alternative<Concat>(earlier) &&
      !std::holds_alternative<MatMul>(earlier)) {
    return false;
  }
  // The primitives are copied, because inserting a step invalidates references to the others.
  const Primitive first = earlier;
  const Primitive second = rewriter.primitive(reader);
  const auto* resample = std::get_if<Resample>(&first);
  if (const auto* conv = std::get_if<Convolution>(&second))
    return resample != nullptr && hoist(rewriter, *resample, reader, *conv);
  const auto* concat = std::get_if<Concat>(&first);
  if (const auto* downsampling = std::get_if<Resample>(&second))
    return concat != nullptr && hoist(rewriter, *concat, reader, *downsampling);
  const auto* map = std::get_if<Elementwise>(&second);
  if (map == nullptr) return false;
  if (concat != nullptr) return hoist(rewriter, *concat, reader, *map);
  if (const auto* gemm = std::get_if<MatMul>(&first)) return hoist(rewriter, *gemm, reader, *map);
  return hoist(rewriter, *resample, reader, *map);
}

}  // namespace

void reorder_steps(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    // A step sinks past one reader after another.
    for (StepId writer = step; !rewriter.is_removed(writer);) {
      const std::optional<StepId> reader =
          rewriter.only_reader(outputs_of(rewriter.primitive(writer))[0]->storage);
      if (!reader || !hoist(rewriter, writer, *reader)) break;
      rewriter.remove(writer);
      writer = *reader;
    }
  }
  rewriter.compact();
  rewriter.remove_unused();
}

}  // namespace impasto
