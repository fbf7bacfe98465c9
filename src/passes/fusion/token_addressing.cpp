// Folds window partitions, shifts and head splits into addressing. The steps that arrange the tokens of
// attention become its strides or index tables. Linear layers treat all tokens alike, so the steps beyond
// those are absorbed too.
#include <cmath>

#include "passes/fusion/fusion.h"
#include "passes/fusion/index_tables.h"
#include "passes/relocation.h"

namespace impasto {
namespace {

using Indices = IndexTables::Indices;

bool is_linear_layer(const Convolution* conv, const Program& program) {
  return conv != nullptr && conv->is_pointwise() && conv->sources.size() == 1 && conv->operands.empty() &&
         conv->sources[0].upsample == 1 && !conv->sources[0].is_transformed() &&
         program.is_whole(conv->output) && is_dense(conv->output);
}

template <class AnyAttention>
class Addressing {
 public:
  Addressing(Rewriter& rewriter, IndexTables& tables, StepId step)
      : rewriter_(rewriter), tables_(tables), step_(step) {
    AnyAttention probe = attention();
    Tokens& output = probe.output;
    output.indices = sliced(output, output.rank() - 1, 0, 1);
    output.indices->shape.pop_back();
    output.indices->strides = dense_strides(output.indices->shape);
    if (rewriter.accepts(probe)) indices_ = Indices::IfNeeded;
  }

  void absorb_data_movement() {
    constexpr bool kScales = std::is_same_v<AnyAttention, Attention>;
    absorb_input(&AnyAttention::queries, kScales);
    absorb_input(&AnyAttention::keys, kScales);
    absorb_input(&AnyAttention::values, false);
    absorb_output();
  }

  void reach_through_layers() {
    if (indices_ == Indices::Never) return;
    for (Tokens AnyAttention::* input : kInputs) reach_before((attention().*input).storage);
    reach_after();
  }

 private:
  static constexpr std::array kInputs{&AnyAttention::queries, &AnyAttention::keys, &AnyAttention::values};

  const AnyAttention& attention() const { return *rewriter_.get<AnyAttention>(step_); }

  bool commit(const AnyAttention& changed) {
    if (!rewriter_.accepts(changed)) return false;
    rewriter_.replace(step_, changed);
    return true;
  }

  void remove_steps(std::span<const IndexMap> maps) {
    for (const IndexMap& map : maps) {
      if (map.step) rewriter_.remove(*map.step);
    }
  }

  void absorb_input(Tokens AnyAttention::* input, bool scales) {
    AnyAttention changed = attention();
    const std::vector<IndexMap> maps = index_maps_before(rewriter_, (changed.*input).storage, scales);
    const std::optional<MovedTokens> moved = tables_.follow(changed.*input, maps, indices_);
    if (!moved || moved->tokens.type != DataType::Float32) return;
    changed.*input = moved->tokens;
    if constexpr (std::is_same_v<AnyAttention, Attention>) {
      for (const IndexMap& map : std::span(maps).first(moved->maps))
        changed.scale *= static_cast<float>(map.factor);
      if (!std::isnormal(changed.scale)) return;
    }
    commit(changed);
  }

  void absorb_output() {
    AnyAttention changed = attention();
    const std::vector<IndexMap> maps = index_maps_after(rewriter_, changed.output.storage);
    if (const std::optional<MovedTokens> moved = tables_.follow(changed.output, maps, indices_)) {
      changed.output = moved->tokens;
      if (!rewriter_.accepts(changed)) return;
      remove_steps(std::span(maps).first(moved->maps));
      rewriter_.replace(step_, changed);
    } else if (const View output = changed.output; output.strides.back() != 1) {
      AxisOrder order = memory_order({.shape = output.shape, .strides = dense_strides(output.shape)});
      // This makes the heads of a token contiguous.
      if (order.size() > 2) std::swap(order.end()[-2], order.end()[-3]);
      relocate(rewriter_, output, rewriter_.program().allocate(output.type, output.shape, order));
    }
  }

  /// Redirects tokens that lie in a layer's pixels, of `channels` each, from each pixel `p` to `rows[p]`.
  bool renumber(Tokens& tokens, std::int64_t channels, const Tokens& rows) {
    const std::optional<Tokens> picked = tokens.indices ? tokens : tables_.indexed(tokens);
    if (!picked) return false;
    const int row_axis = picked->rank() - 2;
    std::int64_t last_channel = picked->offset % channels;
    for (int axis = 0; axis < picked->rank(); ++axis)
      last_channel += axis == row_axis ? 0 : picked->strides[axis] * (picked->shape[axis] - 1);
    if (picked->strides[row_axis] % channels != 0 || last_channel >= channels) return false;
    tokens = *picked;
    tokens.indices = tables_.composed(*picked->indices, picked->offset / channels,
                                      picked->strides[row_axis] / channels, *rows.indices);
    tokens.offset %= channels;
    tokens.shape[row_axis] = rows.shape[0];
    tokens.strides[row_axis] = channels;
    return true;
  }

  /// Makes the linear layer that writes `storage`, an input of the attention, read its tokens from where they
  /// were before they moved.
  void reach_before(StorageId storage) {
    Program& program = rewriter_.program();
    const std::optional<StepId> step =
        rewriter_.only_reader(storage) ? rewriter_.writer(storage) : std::nullopt;
    if (!step || !is_linear_layer(rewriter_.get<Convolution>(*step), program)) return;
    Convolution layer = *rewriter_.get<Convolution>(*step);
    const View pixels = layer.sources[0].view;
    const std::optional<MovedTokens> moved =
        tables_.follow(pixels, index_maps_before(rewriter_, pixels.storage, false), Indices::OfPixels);
    if (!moved || moved->tokens.count() > pixels.count() || tables_.has_zeros(*moved->tokens.indices)) return;

    layer.sources[0].view = with_rank(moved->tokens, 4);
    layer.output =
        program.allocate(layer.output.type, {1, 1, moved->tokens.shape[0], layer.output_channels()});
    AnyAttention changed = attention();
    for (Tokens AnyAttention::* input : kInputs) {
      if ((changed.*input).storage != storage) continue;
      if (!renumber(changed.*input, layer.output_channels(), moved->tokens)) return;
      (changed.*input).storage = layer.output.storage;
    }
    if (std::ranges::count(inputs_of(changed), storage, &View::storage) == 0 && rewriter_.accepts(layer) &&
        commit(changed))
      rewriter_.replace(*step, std::move(layer));
  }

  /// A residual addition may read a layer's result in window order, and its other term in image order.
  /// Returns the addition with both in image order, and the index map that achieves it.
  std::optional<std::pair<Elementwise, IndexMap>> reordered_sum(const View& result, StepId reader) {
    Program& program = rewriter_.program();
    const auto* found = rewriter_.get<Elementwise>(reader);
    if (found == nullptr || found->inputs.size() != 2) return std::nullopt;
    Elementwise sum = *found;
    const int own = sum.inputs[0].storage == result.storage ? 0 : 1;
    const View seen = sum.inputs[own];
    const View& other = sum.inputs[1 - own];
    if (other.storage == result.storage || !program.is_whole(seen) || distinct_count(other) != seen.count())
      return std::nullopt;
    sum.inputs[own] = program.allocate(seen.type, seen.shape, memory_order(other));
    return {{sum, IndexMap::between(seen, sum.inputs[own])}};
  }

  /// Makes the attention write its tokens in the order to which the next linear layer's results are moved.
  void reach_after() {
    Program& program = rewriter_.program();
    AnyAttention changed = attention();
    const std::optional<StepId> step = rewriter_.only_reader(changed.output.storage);
    if (!step || !is_linear_layer(rewriter_.get<Convolution>(*step), program)) return;
    Convolution layer = *rewriter_.get<Convolution>(*step);
    View& source = layer.sources[0].view;
    const std::optional<StepId> reader = rewriter_.only_reader(layer.output.storage);
    if (source.storage != changed.output.storage || !program.is_whole(source) || !is_dense(source) || !reader)
      return;

    std::vector<IndexMap> maps = index_maps_after(rewriter_, layer.output.storage);
    const auto sum = maps.empty() ? reordered_sum(layer.output, *reader) : std::nullopt;
    if (sum) maps.push_back(sum->second);
    const std::optional<MovedTokens> moved = tables_.follow(layer.output, maps, Indices::OfPixels);
    if (!moved || !program.is_whole(moved->tokens) ||
        !renumber(changed.output, layer.input_channels(), moved->tokens))
      return;
    source = *reshaped(source, {1, 1, moved->tokens.shape[0], layer.input_channels()});
    layer.output = with_rank(moved->tokens, 4);
    if (!rewriter_.accepts(layer) || !commit(changed)) return;
    remove_steps(std::span(maps).first(moved->maps));
    rewriter_.replace(*step, std::move(layer));
    if (sum) rewriter_.replace(*reader, sum->first);
  }

  Rewriter& rewriter_;
  IndexTables& tables_;
  StepId step_;
  Indices indices_ = Indices::Never;
};

}  // namespace

void fuse_token_addressing(Rewriter& rewriter) {
  IndexTables tables(rewriter.program());
  const auto for_each_attention = [&](const auto& change) {
    for (StepId step = 0; step < rewriter.step_count(); ++step) {
      if (rewriter.get<Attention>(step) != nullptr) change(Addressing<Attention>(rewriter, tables, step));
      if (rewriter.get<ChannelAttention>(step) != nullptr)
        change(Addressing<ChannelAttention>(rewriter, tables, step));
    }
    rewriter.remove_unused();
  };
  for_each_attention([](auto addressing) { addressing.absorb_data_movement(); });
  for_each_attention([](auto addressing) { addressing.reach_through_layers(); });
  tables.add_steps(rewriter);
}

}  // namespace impasto
