// Channel attention, in two passes over the tokens. The first computes the Gram matrix of keys and queries
// with split-K, and the lengths of their channels. The second multiplies the values by its softmax.
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_gemm.h"
#include "backends/cpu/token_matrix.h"

namespace impasto::cpu {
namespace {

constexpr Index kSplitTokens = 512;

class ChannelAttentionKernel final : public CpuKernel {
 public:
  ChannelAttentionKernel(const ChannelAttention& attention, const Setup& setup)
      : CpuKernel(setup, "channel attention"),
        attention_(attention),
        batch_(attention.output.batch_shape()),
        matrices_(element_count(batch_)),
        tokens_(attention.queries.token_count()),
        splits_(divide_up(tokens_, kSplitTokens)),
        channels_(attention.queries.shape.back()),
        kept_keys_(channels_ - attention.padding_channels),
        pitch_(round_up(channels_, kLineFloats)) {
    const Index tokens = std::min(tokens_, kSplitTokens);
    for (Index& offset : staged_) offset = reserve_workspace(tokens * pitch_);
    gemm_workspace_ =
        reserve_workspace(std::max(gram_gemm(tokens).workspace_floats(), value_gemm().workspace_floats()));
    reserve_shared(matrices_ * splits_ * sums_floats());
  }

  std::int64_t work_items() const override { return 2 * matrices_ * splits_; }

  void run(const Dispatch& dispatch) const override {
    const auto [begin, end] = dispatch.range;
    const Index half = matrices_ * splits_;
    for_each(dispatch, {begin, std::min(end, half)},
             [&](Index item, float* workspace) { sum_split(split_at(dispatch, item), workspace); });
    if (begin < half && end >= half) {
      for_each(dispatch, {0, matrices_},
               [&](Index matrix, float* /*workspace*/) { find_probabilities(split_at(dispatch, matrix)); });
    }
    for_each(dispatch, {std::max(begin, half), end},
             [&](Index item, float* workspace) { mix_values(split_at(dispatch, item - half), workspace); });
  }

 private:
  /// The rows of a split's sums. Those from `Gram` on are [key channel, query channel].
  enum SumsRow : std::uint8_t { QuerySquares, KeySquares, Gram };

  /// A range of the tokens of one matrix.
  struct Split {
    BatchPosition position;
    Index first = 0;
    Index count = 0;
    Rows<float> sums;
    Rows<float> totals;  ///< The sums of the matrix's first split, to which the others are added.
  };

  Index sums_floats() const { return (Gram + kept_keys_) * pitch_; }
  PanelGemm gram_gemm(Index tokens) const { return {simd(), kept_keys_, tokens}; }
  PanelGemm value_gemm() const { return {simd(), std::min(tokens_, kSplitTokens), kept_keys_}; }

  /// Consecutive items take the same tokens of different heads, which share cache lines.
  Split split_at(const Dispatch& dispatch, Index item) const {
    const Index matrix = item % matrices_;
    const Index split = item / matrices_;
    float* totals = shared(dispatch) + matrix * splits_ * sums_floats();
    return {{dispatch, batch_, matrix},
            split * kSplitTokens,
            std::min(kSplitTokens, tokens_ - split * kSplitTokens),
            {totals + split * sums_floats(), pitch_},
            {totals, pitch_}};
  }

  Rows<float> stage(const Split& split, const Tokens& operand, float* buffer) const {
    split.position.tokens(operand).from(split.first).read(simd(), {buffer, pitch_}, split.count, channels_);
    return {buffer, pitch_};
  }

  void sum_split(const Split& split, float* workspace) const {
    const Rows<float> queries = stage(split, attention_.queries, workspace + staged_[0]);
    const Rows<float> keys = stage(split, attention_.keys, workspace + staged_[1]);
    simd().sum_squares(queries, split.count, channels_, split.sums[QuerySquares]);
    simd().sum_squares(keys, split.count, channels_, split.sums[KeySquares]);
    gram_gemm(split.count)
        .multiply(Box::of(keys.data, {0, 1, pitch_}), Box::of(queries), Box::of(split.sums.from(Gram)),
                  kept_keys_, channels_, workspace + gemm_workspace_);
  }

  /// Replaces a matrix's total Gram matrix by the softmax of its cosines, which is taken over the keys.
  void find_probabilities(const Split& split) const {
    const Rows<float> totals = split.totals;
    simd().reduce_columns(Op::Add, {totals.data + sums_floats(), sums_floats()}, splits_ - 1, sums_floats(),
                          totals.data);
    for (const SumsRow row : {QuerySquares, KeySquares}) {
      for (float& value : std::span(totals[row], channels_))
        value = 1 / std::max(std::sqrt(value), attention_.min_length);
    }
    const auto temperature = split.position.scalar<float>(attention_.temperature);
    const Rows<float> scores = totals.from(Gram);
    for (Index key = 0; key < kept_keys_; ++key) {
      const float key_factor = totals[KeySquares][key];
      for (Index query = 0; query < channels_; ++query)
        scores[key][query] = scores[key][query] * key_factor * totals[QuerySquares][query] * temperature;
    }
    simd().softmax_columns(scores, scores, kept_keys_, channels_);
  }

  void mix_values(const Split& split, float* workspace) const {
    const Rows<float> values = stage(split, attention_.values, workspace + staged_[0]);
    const Rows<float> results{workspace + staged_[1], pitch_};
    value_gemm().multiply(Box::of(values), Box::of(split.totals.from(Gram)), Box::of(results), split.count,
                          channels_, workspace + gemm_workspace_);
    split.position.tokens(attention_.output).from(split.first).write(simd(), results, split.count, channels_);
  }

  ChannelAttention attention_;
  Shape batch_;
  Index matrices_;
  Index tokens_;
  Index splits_;
  Index channels_;
  Index kept_keys_;  ///< The keys' channels, without their padding.
  Index pitch_;
  // These members are offsets in a workspace.
  std::array<Index, 2> staged_{};
  Index gemm_workspace_ = 0;
};

}  // namespace

bool accepts(const ChannelAttention& attention) {
  // With more channels than a split has tokens, its sums would be larger than its operands.
  return attention.queries.shape.back() <= std::min(attention.queries.token_count(), kSplitTokens) &&
         has_contiguous_indices({&attention.queries, &attention.keys, &attention.values, &attention.output});
}

std::unique_ptr<Kernel> compile(const ChannelAttention& attention, const Setup& setup) {
  return std::make_unique<ChannelAttentionKernel>(attention, setup);
}

}  // namespace impasto::cpu
