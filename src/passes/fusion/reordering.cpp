// Swaps a step with the one before it. This runs before any fusion, so a formula has at most one instruction.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

bool is_real_map(const Elementwise& map) {
  return map.arithmetic == DataType::Float32 && map.output.type == DataType::Float32 &&
         !map.expr.is_identity();
}

/// Whether the instruction adds something to the input `x`, or multiplies it by something.
bool is_affine_in(const Instruction& instruction, const ExprArg& x) {
  const auto& [op, arguments] = instruction;
  if (op == Op::Div) return arguments[1] != x;
  return op == Op::Add || op == Op::Sub || (op == Op::Mul && arguments[0] != arguments[1]);
}

// Above an enlargement.

/// Whether each output is a weighted mean, so that a shift before the step equals one after it.
bool averages(const Resample::Axis& table) {
  for (auto first = table.weights.begin(); first != table.weights.end(); first += table.taps) {
    if (std::abs(std::accumulate(first, first + table.taps, 0.0) - 1) > 1e-6) return false;
  }
  return true;
}

bool enlarges(const Resample& resample) {
  return resample.output.count() > resample.input.count() && averages(resample.rows) &&
         averages(resample.columns);
}

/// Does `small` in the place of the step `reader`, and then enlarges its result.
template <class Kind>
void enlarge_after(Rewriter& rewriter, StepId reader, const Kind& small, Resample resample) {
  Shape shape = resample.input.shape;
  shape[Channel] = small.output.shape[Channel];
  resample.input = rewriter.compute_before(reader, small, shape, small.output);
  resample.output = small.output;
  rewriter.replace(reader, std::move(resample));
}

bool hoist(Rewriter& rewriter, const Resample& resample, StepId reader, Convolution conv) {
  View& source = conv.sources[0].view;
  if (!conv.is_pointwise() || !same_elements(source, resample.output)) return false;
  // Interpolating more channels than before could cost more than the smaller product saves.
  if (conv.output_channels() > conv.input_channels() && !repetition_of(resample)) return false;
  if (!suits_a_source(resample.input) || !enlarges(resample)) return false;
  source = resample.input;
  enlarge_after(rewriter, reader, conv, resample);
  return true;
}

bool hoist(Rewriter& rewriter, const Resample& resample, StepId reader, const Elementwise& map) {
  std::optional<Follower> follower = as_follower(resample.output, map, rewriter.program());
  if (!follower || !is_real_map(map) || !enlarges(resample)) return false;
  const bool picks = resample.rows.taps == 1 && resample.columns.taps == 1;
  if (!picks && !is_affine_in(map.expr.instructions[0], ExprArg::input(follower->leader))) return false;

  std::vector<View>& inputs = follower->map.inputs;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (index == follower->leader) continue;
    if (!is_uniform(inputs[index])) return false;
    inputs[index].shape = resample.input.shape;
  }
  inputs[follower->leader] = resample.input;
  enlarge_after(rewriter, reader, follower->map, resample);
  return true;
}

// Into the parts of a concatenation.

/// Whether a convolution could do a further element-wise step on this value as it stores it.
bool ends_a_convolution(const Rewriter& rewriter, View value) {
  constexpr int kLongestRun = 8;
  for (int length = 0; length < kLongestRun && rewriter.only_reader(value.storage); ++length) {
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
  const auto can_fuse = [&](const View& part) { return ends_a_convolution(rewriter, part); };
  if (!is_real_map(map) || !std::ranges::all_of(concat.inputs, is_private) ||
      std::ranges::none_of(concat.inputs, can_fuse)) {
    return false;
  }
  const std::optional<Follower> follower = as_follower(concat.output, map, rewriter.program());
  if (!follower) return false;

  std::int64_t start = 0;
  for (View& part : concat.inputs) {
    Elementwise piece = follower->map;
    const std::int64_t extent = part.shape[concat.axis];
    for (View& input : piece.inputs)
      input = input.storage == concat.output.storage ? part : sliced(input, concat.axis, start, extent);
    start += extent;
    part = rewriter.compute_before(reader, piece, part.shape, part);
  }
  concat.output = follower->map.output;
  rewriter.replace(reader, std::move(concat));
  return true;
}

// Below a shrinking.

/// The step that multiplies or divides an image by a number to give `part`, for that alone.
std::optional<Elementwise> scaling_into(const Rewriter& rewriter, const View& part) {
  const std::optional<StepId> writer =
      rewriter.only_reader(part.storage) ? rewriter.writer(part.storage) : std::nullopt;
  const auto* map = writer ? rewriter.get<Elementwise>(*writer) : nullptr;
  if (map == nullptr || map->inputs.size() != 1 || !rewriter.program().is_whole(part)) return std::nullopt;
  const std::optional<Combination> step = as_combination(*map, map->inputs[0].storage);
  return step && step->factor() ? reindexed_as_output(*map, part) : std::nullopt;
}

/// Frames, masks and flows are joined once they are small.
bool hoist(Rewriter& rewriter, Concat concat, StepId reader, const Resample& resample) {
  const std::optional<Concat> joined = as_image_concat(concat, resample.input);
  const auto is_thin = [](const View& part) {
    return part.shape[Channel] <= kMaxScatteredChannels && part.type == DataType::Float32;
  };
  if (!joined || resample.output.count() >= resample.input.count() ||
      !std::ranges::all_of(joined->inputs, is_thin))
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

// From a matrix product to its smaller factor, as with the scores of an attention.

bool hoist(Rewriter& rewriter, MatMul product, StepId reader, const Elementwise& map) {
  if (!is_real_map(map)) return false;
  const std::optional<Follower> follower = as_follower(product.output, map, rewriter.program());
  View& smaller = product.left.count() <= product.right.count() ? product.left : product.right;
  if (!follower || smaller.count() >= product.output.count()) return false;
  // A matrix that the whole batch shares would be copied for each of its members.
  if (distinct_count(smaller) < smaller.count()) return false;
  const auto& [op, arguments] = follower->map.expr.instructions[0];
  const ExprArg result = ExprArg::input(follower->leader);
  if ((op != Op::Mul && (op != Op::Div || arguments[0] != result)) || arguments[0] == arguments[1])
    return false;

  Elementwise scaling = follower->map;
  scaling.inputs[follower->leader] = smaller;
  if (scaling.inputs.size() > 1) {  // A scale for each matrix, such as the temperature of each head.
    View& scales = scaling.inputs[1 - follower->leader];
    const int rows = scales.rank() - 2;
    if (varies_along(scales, rows) || varies_along(scales, rows + 1)) return false;
    scales = broadcast(sliced(sliced(scales, rows, 0, 1), rows + 1, 0, 1), smaller.shape);
  }
  smaller = rewriter.compute_before(reader, std::move(scaling), smaller.shape, smaller);
  product.output = follower->map.output;
  rewriter.replace(reader, std::move(product));
  return true;
}

/// If this succeeds, the step `reader` has become one like `writer`, whose own result is no longer needed.
bool hoist(Rewriter& rewriter, StepId writer, StepId reader) {
  const Primitive& earlier = rewriter.primitive(writer);
  if (!std::holds_alternative<Resample>(earlier) && !std::holds_alternative<Concat>(earlier) &&
      !std::holds_alternative<MatMul>(earlier)) {
    return false;
  }
  // Copies, because inserting a step moves the others.
  const Primitive first = earlier;
  const Primitive second = rewriter.primitive(reader);
  const auto* resample = std::get_if<Resample>(&first);
  if (const auto* conv = std::get_if<Convolution>(&second))
    return resample != nullptr && hoist(rewriter, *resample, reader, *conv);
  const auto* concat = std::get_if<Concat>(&first);
  if (const auto* shrinking = std::get_if<Resample>(&second))
    return concat != nullptr && hoist(rewriter, *concat, reader, *shrinking);
  const auto* map = std::get_if<Elementwise>(&second);
  if (map == nullptr) return false;
  if (concat != nullptr) return hoist(rewriter, *concat, reader, *map);
  if (const auto* product = std::get_if<MatMul>(&first)) return hoist(rewriter, *product, reader, *map);
  return hoist(rewriter, *resample, reader, *map);
}

}  // namespace

void reorder_steps(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    // A step sinks past one reader after the other.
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
