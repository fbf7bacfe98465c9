// Epilogue fusion: element-wise steps, pixel shuffles, max pooling and norm statistics after a convolution.
#include "passes/fusion/epilogues.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/fusion/affine.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"

namespace impasto {
namespace {

/// Folds a constant scale and shift, such as a batch norm, into the weights.
std::optional<Convolution> with_folded_affine(Convolution conv, const Consumer& consumer,
                                              const Program& program) {
  if (!conv.epilogue.is_identity() || conv.computed) return std::nullopt;
  const std::optional<ChannelAffine> affine =
      as_channel_affine(consumer.map, consumer.producer_input, program);
  if (!affine || affine->scale.computed || affine->shift.computed || affine->negative_slope != 1)
    return std::nullopt;

  conv.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
    std::vector<float> gains(bias.size());
    for (std::size_t output = 0; output < gains.size(); ++output) {
      const std::size_t channel = output % conv.output_channels();
      gains[output] = affine->scale.known[channel];
      bias[output] = bias[output] * gains[output] + affine->shift.known[channel];
    }
    if (!affine->scale.is_always(1)) filter = filter.scaled(std::move(gains));
  });
  conv.output = consumer.map.output;
  return conv;
}

/// Turns divisions by constants into multiplications, which are several times as fast. A convolution's
/// accumulators are not exact to begin with.
Expr with_reciprocals(Expr expr) {
  for (auto& [op, arguments] : expr.instructions) {
    if (op != Op::Div || arguments[1].kind != ExprArg::Kind::Number) continue;
    const double reciprocal = 1 / arguments[1].number;
    if (!std::isnormal(static_cast<float>(reciprocal))) continue;
    op = Op::Mul;
    arguments[1].number = reciprocal;
  }
  return expr;
}

Convolution with_epilogue(Convolution conv, const Elementwise& map, const View& output) {
  std::vector<ExprArg> args;
  for (const View& input : map.inputs) {
    if (input.storage == conv.output.storage) {
      args.push_back(conv.epilogue.value());
      continue;
    }
    conv.operands.push_back({input});
    args.push_back(ExprArg::input(static_cast<int>(conv.operands.size())));
  }
  conv.epilogue.add(with_reciprocals(map.expr), args);
  conv.output = output;
  return conv;
}

/// Where a copy puts a convolution's results: the offsets of the first pixel's channels, and the strides
/// between pixels.
struct Destinations {
  std::unordered_map<std::int64_t, int> channel_at;  ///< The channel at each offset from the first element.
  Strides pixel_strides;                             ///< The strides of [batch, row, column].
};

std::optional<Destinations> destinations_of(const Convolution& conv, const Elementwise& copy) {
  // The copy sees the channel as several mixed-radix digits. Split it the same way, most significant first.
  const View& seen = copy.inputs[0];
  const std::int64_t unit = conv.output.strides[Channel];
  Shape shape(conv.output.shape.begin(), conv.output.shape.begin() + Channel);
  std::int64_t rest = conv.output_channels();
  for (const int axis : memory_order(seen)) {
    const std::int64_t place = seen.strides[axis] / unit;
    if (seen.shape[axis] == 1 || place <= 1 || place >= rest) continue;
    if (rest % place != 0 || shape.size() + 2 > kMaxRank) return std::nullopt;
    shape.push_back(rest / place);
    rest = place;
  }
  shape.push_back(rest);
  const std::optional<View> moved = reindexed(copy.output, seen, *reshaped(conv.output, shape));
  if (!moved) return std::nullopt;

  Destinations destinations{.pixel_strides = {moved->strides.begin(), moved->strides.begin() + Channel}};
  for (int channel = 0; channel < conv.output_channels(); ++channel) {
    std::int64_t offset = 0;
    std::int64_t digits = channel;
    for (int axis = moved->rank() - 1; axis >= Channel; digits /= shape[axis--]) {
      offset += digits % shape[axis] * moved->strides[axis];
    }
    destinations.channel_at[offset] = channel;
  }
  return destinations;
}

/// Returns the old channel for each [row phase, column phase, channel], if the copy is a pixel shuffle by
/// `block` into `output`.
std::optional<std::vector<int>> shuffle_order(const Destinations& to, const Convolution& conv,
                                              const View& output, int block) {
  for (const int axis : {Batch, Row, Column}) {
    const std::int64_t stride = output.strides[axis] * (axis == Batch ? 1 : block);
    if (conv.output.shape[axis] > 1 && to.pixel_strides[axis] != stride) return std::nullopt;
  }
  std::vector<int> order;
  for (int phase = 0; phase < block * block; ++phase) {
    const std::int64_t pixel = phase / block * output.strides[Row] + phase % block * output.strides[Column];
    for (std::int64_t channel = 0; channel < output.shape[Channel]; ++channel) {
      const auto found = to.channel_at.find(pixel + channel * output.strides[Channel]);
      if (found == to.channel_at.end()) return std::nullopt;
      order.push_back(found->second);
    }
  }
  return order;
}

/// Matches a pixel shuffle, or a channel shuffle, by where its copy puts each element. That finds both
/// channel orders (DCR and CRD), however the model decomposes them.
std::optional<Convolution> with_shuffle(const Convolution& conv, const Elementwise& copy,
                                        const Program& program) {
  constexpr int kMaxBlockSize = 8;
  if (copy.inputs.size() != 1 || !program.is_whole(copy.inputs[0])) return std::nullopt;
  if (conv.phases() > 1 || conv.groups > 1 || !conv.operands.empty()) return std::nullopt;
  const std::optional<Destinations> destinations = destinations_of(conv, copy);
  if (!destinations) return std::nullopt;

  for (int block = 1; block <= kMaxBlockSize; ++block) {
    if (conv.output_channels() % (block * block) != 0) continue;
    const Shape& old = conv.output.shape;
    const Shape shape{old[Batch], old[Row] * block, old[Column] * block, old[Channel] / block / block};
    const Strides planar{shape[Channel] * shape[Row] * shape[Column], shape[Column], 1,
                         shape[Row] * shape[Column]};
    for (const Strides& strides : {dense_strides(shape), planar}) {
      const View output{copy.output.storage, copy.output.type, 0, shape, strides};
      const std::optional<std::vector<int>> order = shuffle_order(*destinations, conv, output, block);
      if (!order) continue;

      Convolution shuffled = with_epilogue(conv, copy, output);
      shuffled.rows.origins.assign(block, conv.rows.origins[0]);
      shuffled.columns.origins.assign(block, conv.columns.origins[0]);
      shuffled.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
        filter = filter.reordered(*order);
        std::ranges::transform(*order, bias.begin(),
                               [before = bias](int channel) { return before[channel]; });
      });
      return shuffled;
    }
  }
  return std::nullopt;
}

std::optional<Convolution> with_consumer(const Convolution& conv, const Elementwise& map,
                                         const Program& program) {
  if (map.arithmetic != DataType::Float32) return std::nullopt;
  const std::optional<Consumer> consumer = as_consumer(conv.output, map, program);
  if (!consumer) return with_shuffle(conv, map, program);
  if (std::optional<Convolution> folded = with_folded_affine(conv, *consumer, program)) return folded;
  return with_epilogue(conv, consumer->map, consumer->map.output);
}

std::optional<Convolution> with_pool(Convolution conv, const Pool& pool) {
  const auto is_2x2_window = [&](const Pool::Axis& window, ImageAxis axis) {
    const std::int64_t dropped = conv.output.shape[axis] - 2 * pool.output.shape[axis];
    return window.taps == 2 && window.stride == 2 && window.dilation == 1 && window.origin == 0 &&
           (dropped == 0 || (dropped == 1 && conv.operands.empty()));
  };
  if (pool.kind != Pool::Kind::Max || conv.phases() > 1 || !same_elements(pool.input, conv.output))
    return std::nullopt;
  if (!is_2x2_window(pool.rows, Row) || !is_2x2_window(pool.columns, Column)) return std::nullopt;
  conv.max_pool = true;
  conv.output = pool.output;
  return conv;
}

std::optional<Convolution> with_statistics(Convolution conv, const InstanceNormStats& norm,
                                           const Program& program) {
  const auto is_given = [&](const View& view) {
    return program.is_constant(view) || std::ranges::count(program.inputs, view.storage, &View::storage) > 0;
  };
  const bool is_ready = is_given(norm.factors.gamma) && is_given(norm.factors.beta);
  if (conv.norm || !is_ready || !same_elements(norm.input, conv.output)) return std::nullopt;
  conv.norm = norm.factors;
  return conv;
}

/// Fuses the step that writes the operand `index`, if it only scales an image by factors for its channels.
std::optional<Convolution> with_operand_scale(Convolution conv, int index, const Elementwise& producer,
                                              const Program& program) {
  const Upsampled operand = conv.operands[index];
  if (operand.upsample > 1 || !program.is_whole(operand.view) || producer.expr.is_identity() ||
      producer.arithmetic != DataType::Float32 ||
      std::ranges::any_of(producer.expr.instructions,
                          [](const Instruction& each) { return each.op != Op::Mul; }))
    return std::nullopt;
  const std::optional<Elementwise> scaling = reindexed_as_output(producer, operand.view);
  if (!scaling) return std::nullopt;
  const int image = main_input(*scaling);
  if (scaling->inputs[image].strides[Channel] != operand.view.strides[Channel] ||
      scaling->inputs[image].type != operand.view.type)
    return std::nullopt;

  std::vector<ExprArg> old_args;
  for (int input = 0; input <= std::ssize(conv.operands); ++input) old_args.push_back(ExprArg::input(input));
  std::vector<ExprArg> args;
  for (const View& input : scaling->inputs) {
    if (std::ssize(args) == image) {
      conv.operands[index].view = input;
      args.push_back(old_args[index + 1]);
    } else if (is_uniform(input)) {
      conv.operands.push_back({input});
      args.push_back(ExprArg::input(static_cast<int>(conv.operands.size())));
    } else {
      return std::nullopt;
    }
  }
  if (std::ranges::count(inputs_of(conv), operand.view.storage, &View::storage) > 0) return std::nullopt;
  Expr epilogue;
  old_args[index + 1] = epilogue.add(scaling->expr, args);
  epilogue.add(conv.epilogue, old_args);
  conv.epilogue = std::move(epilogue);
  return conv;
}

/// Replaces the step `kept` with `fused` and removes the step `dropped`, if the target accepts `fused`.
bool commit(Rewriter& rewriter, std::optional<Convolution> fused, StepId kept, StepId dropped) {
  if (!fused || !rewriter.accepts(*fused)) return false;
  rewriter.remove(dropped);
  rewriter.replace(kept, std::move(*fused));
  return true;
}

/// Fuses element-wise consumers into convolutions. `fused(conv, map)` returns the candidate, or nullopt.
template <class Fuse>
void absorb_consumers(Rewriter& rewriter, const Fuse& fused) {
  // Each fusion copies the whole epilogue, so an unbounded chain of consumers would take quadratic time.
  constexpr std::size_t kMaxAbsorbed = 64;
  // The number of instructions that each step has absorbed.
  std::vector<std::size_t> absorbed(rewriter.step_count());
  // The fused step replaces its consumer, where all operands are ready, and the loop visits it again there.
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* conv = rewriter.get<Convolution>(step);
    const std::optional<StepId> next = conv ? rewriter.only_reader(conv->output.storage) : std::nullopt;
    const auto* map = next ? rewriter.get<Elementwise>(*next) : nullptr;
    if (map == nullptr || absorbed[step] >= kMaxAbsorbed) continue;
    const std::size_t length = std::max<std::size_t>(map->expr.instructions.size(), 1);
    if (!commit(rewriter, fused(*conv, *map), *next, step)) continue;
    absorbed[*next] = absorbed[step] + length;
    rewriter.program().steps[*next].name = rewriter.program().steps[step].name;
  }
}

}  // namespace

std::optional<Convolution> with_broadcast_consumer(Convolution conv, Elementwise map) {
  const View seen = *std::ranges::find(map.inputs, conv.output.storage, &View::storage);
  if (conv.output_channels() > 1 || conv.phases() > 1 || conv.gate || !conv.operands.empty() ||
      map.arithmetic != DataType::Float32)
    return std::nullopt;
  // The axes that repeat the channel go last, and together become the channels.
  AxisOrder order = memory_order(seen);
  std::ranges::stable_partition(order, [&](int axis) { return varies_along(seen, axis); });
  Shape shape = conv.output.shape;
  shape[Channel] = seen.count() / conv.output.count();
  const auto reindex = [&](View& view) {
    const std::optional<View> image = reshaped(permuted(view, order), shape);
    if (image) view = *image;
    return image && (view.storage != seen.storage || same_elements(view, broadcast(conv.output, shape)));
  };
  if (element_count(shape) != seen.count() || !std::ranges::all_of(map.inputs, reindex) ||
      !reindex(map.output))
    return std::nullopt;
  conv.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
    filter = filter.reordered(std::vector<int>(shape[Channel]));
    bias = std::vector(shape[Channel], bias[0]);
  });
  return with_epilogue(std::move(conv), map, map.output);
}

void fold_channel_affines(Rewriter& rewriter) {
  absorb_consumers(
      rewriter, [&](const Convolution& conv, const Elementwise& map) -> std::optional<Convolution> {
        const std::optional<Consumer> consumer = as_consumer(conv.output, map, rewriter.program());
        if (!consumer || map.expr.is_identity() || map.output.type != conv.output.type) return std::nullopt;
        return with_folded_affine(conv, *consumer, rewriter.program());
      });
}

void fuse_epilogues(Rewriter& rewriter) {
  absorb_consumers(rewriter, [&](const Convolution& conv, const Elementwise& map) {
    return with_consumer(conv, map, rewriter.program());
  });
}

void fuse_operand_scales(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* conv = rewriter.get<Convolution>(step);
    for (int index = 0; conv != nullptr && index < std::ssize(conv->operands); ++index) {
      const StorageId storage = conv->operands[index].view.storage;
      const std::optional<StepId> before =
          rewriter.only_reader(storage) ? rewriter.writer(storage) : std::nullopt;
      if (const auto* producer = before ? rewriter.get<Elementwise>(*before) : nullptr)
        commit(rewriter, with_operand_scale(*conv, index, *producer, rewriter.program()), step, *before);
    }
  }
}

void fuse_pooling_and_statistics(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* pool = rewriter.get<Pool>(step);
    const auto* norm = rewriter.get<InstanceNormStats>(step);
    if (pool == nullptr && norm == nullptr) continue;
    const StorageId input = (pool != nullptr ? pool->input : norm->input).storage;
    const std::optional<StepId> before = rewriter.writer(input);
    const auto* conv = before ? rewriter.get<Convolution>(*before) : nullptr;
    if (conv == nullptr) continue;
    if (norm != nullptr) {
      commit(rewriter, with_statistics(*conv, *norm, rewriter.program()), *before, step);
    } else if (rewriter.only_reader(input) && !conv->max_pool && !conv->norm) {
      commit(rewriter, with_pool(*conv, *pool), *before, step);
    }
  }
}

}  // namespace impasto
