// Fusions around the linear layers of transformers and gated networks: GLUs, layer norms, MLPs and QKV
// projections.
#include "passes/fusion/epilogues.h"
#include "passes/fusion/fusion.h"
#include "passes/relocation.h"

namespace impasto {
namespace {

/// Returns the step indexed as `image`, which has the elements of its input `seen` in another shape.
std::optional<Elementwise> indexed_as(Elementwise map, const View seen, const View& image) {
  const auto reindex = [&](View& view) {
    const std::optional<View> moved = reindexed(view, seen, image);
    if (moved) view = *moved;
    return moved.has_value();
  };
  if (!std::ranges::all_of(map.inputs, reindex) || !reindex(map.output)) return std::nullopt;
  return map;
}

/// Fuses a GLU. `given` must start with the product of the two halves of the channels, and use them for
/// nothing else.
std::optional<Convolution> with_gate(Convolution conv, const Elementwise& given) {
  const std::int64_t channels = conv.output_channels() / 2;
  const std::array halves{sliced(conv.output, Channel, 0, channels),
                          sliced(conv.output, Channel, channels, channels)};
  const View& seen = *std::ranges::find(given.inputs, conv.output.storage, &View::storage);
  const std::optional<Elementwise> map = indexed_as(given, seen, halves[0]);
  if (!map || map->expr.is_identity() || map->arithmetic != DataType::Float32) return std::nullopt;
  const auto half_of = [&](const ExprArg& arg) {
    if (arg.kind != ExprArg::Kind::Input) return -1;
    const View& view = map->inputs[arg.index];
    return same_elements(view, halves[0]) ? 0 : same_elements(view, halves[1]) ? 1 : -1;
  };

  const std::vector<Instruction>& instructions = map->expr.instructions;
  const int product = arity(instructions[0].op) == 1 ? 1 : 0;
  if (product >= std::ssize(instructions) || instructions[product].op != Op::Mul) return std::nullopt;
  auto [first, second, unused] = instructions[product].arguments;
  if (product == 1) {
    if (second == ExprArg::result(0)) std::swap(first, second);
    if (first != ExprArg::result(0)) return std::nullopt;
    first = instructions[0].arguments[0];
  }
  if (half_of(first) < 0 || half_of(second) != 1 - half_of(first)) return std::nullopt;
  conv.gate = {product == 1 ? instructions[0].op : Op::Identity, half_of(first)};

  for (Instruction instruction : std::span(instructions).subspan(product + 1)) {
    for (ExprArg& arg : std::span(instruction.arguments).first(arity(instruction.op))) {
      if (arg.kind == ExprArg::Kind::Input) {
        if (map->inputs[arg.index].storage == conv.output.storage) return std::nullopt;
        conv.operands.push_back({map->inputs[arg.index]});
        arg = ExprArg::input(static_cast<int>(conv.operands.size()));
      } else if (arg.kind == ExprArg::Kind::Result) {
        if (arg.index < product) return std::nullopt;
        arg = arg.index == product ? ExprArg::input(0) : ExprArg::result(arg.index - product - 1);
      }
    }
    conv.epilogue.instructions.push_back(instruction);
  }
  conv.output = map->output;
  return conv;
}

std::optional<Convolution> with_layer_norm(const Convolution* reader, const LayerNorm& norm) {
  if (reader == nullptr || reader->sources.size() > 1 || reader->computed || reader->layer_norm)
    return std::nullopt;
  if (reader->groups > 1 ? reader->groups != reader->input_channels() : !reader->is_pointwise())
    return std::nullopt;
  Convolution conv = *reader;
  ConvolutionSource& source = conv.sources[0];
  const std::optional<View> result = reindexed(norm.output, norm.output, source.view);
  const std::optional<View> input = reindexed(norm.input, norm.output, source.view);
  if (!result || !input || !same_elements(*result, source.view) || source.is_transformed() ||
      source.upsample > 1 || source.view.shape[Channel] != norm.output.shape.back() ||
      source.view.strides[Channel] != 1 || norm.output.strides.back() != 1)
    return std::nullopt;
  source.view = *input;
  conv.layer_norm = norm.parameters();
  if (std::ranges::count(inputs_of(conv), norm.output.storage, &View::storage) > 0) return std::nullopt;
  return conv;
}

/// Whether the convolution multiplies the pixels of one untransformed image by constant weights, and stores
/// every result.
bool is_plain_linear(const Convolution* conv) {
  return conv != nullptr && conv->is_pointwise() && conv->sources.size() == 1 && conv->groups == 1 &&
         !conv->sources[0].is_transformed() && conv->sources[0].upsample == 1 && !conv->computed &&
         !conv->other && !conv->hidden && !conv->max_pool && !conv->norm;
}

std::optional<Convolution> with_hidden_layer(Convolution conv, const Convolution& first) {
  View& source = conv.sources[0].view;
  if (conv.layer_norm || conv.gate || !first.operands.empty()) return std::nullopt;

  // The two layers may arrange the same pixels in different rows and columns.
  Shape shape = source.shape;
  const std::optional<View> results = reshaped(first.output, shape);
  shape[Channel] = first.input_channels();
  if (!results || !same_elements(*results, source) || source.shape[Channel] != first.output_channels())
    return std::nullopt;
  const std::optional<View> input = reshaped(first.sources[0].view, shape);
  if (!input) return std::nullopt;
  source = *input;
  conv.layer_norm = first.layer_norm;
  conv.hidden = {first.filter, first.bias, first.gate, first.epilogue};
  if (std::ranges::count(inputs_of(conv), first.output.storage, &View::storage) > 0) return std::nullopt;
  return conv;
}

/// Replaces `step`, and the element-wise step that weights whole pixels by its only channel, with `mlp` fused
/// into that reader. An MLP's last layer is so small that repeating it for each channel costs less than a
/// pass.
bool fuse_spatial_attention(Rewriter& rewriter, const Convolution& mlp, StepId step) {
  const std::optional<StepId> reader = rewriter.only_reader(mlp.output.storage);
  const auto* map = reader ? rewriter.get<Elementwise>(*reader) : nullptr;
  if (map == nullptr || rewriter.program().storages[mlp.output.storage].needs_fp32) return false;
  std::optional<Convolution> fused = with_broadcast_consumer(mlp, *map);
  if (!fused || !rewriter.accepts(*fused)) return false;
  rewriter.remove(step);
  rewriter.replace(*reader, std::move(*fused));
  return true;
}

/// Whether the step is a linear layer that only attention reads, and that can be merged with others.
/// Attention reads a slice of a wider tensor as fast as a whole one, if the slice is vector-aligned.
bool is_projection(const Rewriter& rewriter, StepId step) {
  constexpr int kVectorChannels = 16;
  const auto* conv = rewriter.get<Convolution>(step);
  if (!is_plain_linear(conv) || !conv->epilogue.is_identity() || !is_dense(conv->output)) return false;
  const std::optional<StepId> reader = rewriter.only_reader(conv->output.storage);
  return reader &&
         (rewriter.get<Attention>(*reader) != nullptr ||
          rewriter.get<ChannelAttention>(*reader) != nullptr) &&
         conv->output.type == DataType::Float32 && conv->output_channels() % kVectorChannels == 0 &&
         !rewriter.program().storages[conv->output.storage].needs_fp32;
}

/// Merges linear layers, which are given in execution order. It stops at one whose readers need the present
/// layout of its result.
void merge_layers(Rewriter& rewriter, std::span<const StepId> steps) {
  Convolution merged = *rewriter.get<Convolution>(steps[0]);
  Shape shape = merged.output.shape;
  for (const StepId step : steps.subspan(1))
    shape[Channel] += rewriter.get<Convolution>(step)->output_channels();
  const View whole = rewriter.program().allocate(DataType::Float32, shape);
  int channels = 0;
  for (const StepId step : steps) {
    const Convolution layer = *rewriter.get<Convolution>(step);
    if (!relocate(rewriter, layer.output, sliced(whole, Channel, channels, layer.output_channels()))) return;
    channels += layer.output_channels();
    if (step == steps[0]) continue;
    merged.filter = merged.filter.concatenated_with(layer.filter);
    merged.bias.insert(merged.bias.end(), layer.bias.begin(), layer.bias.end());
    merged.output = sliced(whole, Channel, 0, channels);
    rewriter.remove(step);
    rewriter.replace(steps[0], merged);
  }
}

}  // namespace

void merge_qkv_projections(Rewriter& rewriter) {
  constexpr std::size_t kMaxReaders = 8;  // A search through more readers could take quadratic time.
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    if (!is_projection(rewriter, step)) continue;
    const View source = rewriter.get<Convolution>(step)->sources[0].view;
    std::vector<StepId> siblings = rewriter.readers(source.storage);
    if (siblings.size() > kMaxReaders) continue;
    std::erase_if(siblings, [&](StepId other) {
      return other < step || !is_projection(rewriter, other) ||
             rewriter.get<Convolution>(other)->sources[0].view != source;
    });
    if (siblings.size() > 1) merge_layers(rewriter, siblings);
  }
}

void fuse_hidden_layers(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* first = rewriter.get<Convolution>(step);
    if (!is_plain_linear(first)) continue;
    const std::optional<StepId> next = rewriter.only_reader(first->output.storage);
    if (!next) continue;
    const auto* second = rewriter.get<Convolution>(*next);
    if (!is_plain_linear(second) || second->sources[0].view.storage != first->output.storage) continue;
    std::optional<Convolution> fused = with_hidden_layer(*second, *first);
    if (!fused || rewriter.program().storages[first->output.storage].needs_fp32) continue;
    if (fuse_spatial_attention(rewriter, *fused, *next)) {
      rewriter.remove(step);
    } else if (rewriter.accepts(*fused)) {
      rewriter.remove(step);
      rewriter.replace(*next, std::move(*fused));
    }
  }
}

void fuse_gates(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* conv = rewriter.get<Convolution>(step);
    if (conv == nullptr || !conv->epilogue.is_identity() || conv->phases() > 1 || conv->max_pool ||
        conv->norm || conv->gate || conv->output_channels() % 2 != 0)
      continue;
    const std::optional<StepId> next = rewriter.only_reader(conv->output.storage);
    const auto* map = next ? rewriter.get<Elementwise>(*next) : nullptr;
    std::optional<Convolution> fused = map != nullptr ? with_gate(*conv, *map) : std::nullopt;
    if (!fused || !rewriter.accepts(*fused)) continue;
    rewriter.remove(step);
    rewriter.replace(*next, std::move(*fused));
    rewriter.program().steps[*next].name = rewriter.program().steps[step].name;
  }
}

void fuse_layer_norms(Rewriter& rewriter) {
  const auto is_constant = [&](const std::optional<View>& row) {
    return !row || rewriter.program().is_constant(*row);
  };
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* norm = rewriter.get<LayerNorm>(step);
    if (norm == nullptr || !rewriter.is_intermediate(norm->output.storage) || !is_constant(norm->gain) ||
        !is_constant(norm->bias))
      continue;
    const std::vector<StepId> readers = rewriter.readers(norm->output.storage);
    std::vector<Convolution> layers;
    for (const StepId reader : readers) {
      std::optional<Convolution> fused = with_layer_norm(rewriter.get<Convolution>(reader), *norm);
      if (!fused || !rewriter.accepts(*fused)) break;
      layers.push_back(std::move(*fused));
    }
    if (layers.size() < readers.size()) continue;
    rewriter.remove(step);
    for (std::size_t i = 0; i < readers.size(); ++i) rewriter.replace(readers[i], std::move(layers[i]));
  }
}

}  // namespace impasto
