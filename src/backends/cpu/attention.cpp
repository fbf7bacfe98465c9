// Fused attention. Each task takes a block of queries that is small enough for its scores to stay in cache.
#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/evaluator.h"
#include "backends/cpu/panel_gemm.h"

namespace impasto::cpu {
namespace {

enum Role : std::uint8_t { Output, Queries, Keys, Values, FirstBias };

std::vector<View> views_of(const Attention& attention) {
  std::vector<View> views{attention.output, attention.queries, attention.keys, attention.values};
  views.insert(views.end(), attention.biases.begin(), attention.biases.end());
  return merge_leading_axes(views, 2);
}

/// Each task packs all keys and values, so it takes as many queries as have scores that fit half of L2.
Index query_block_size(Index keys, const Machine& machine) {
  constexpr Index kMinQueries = 48;
  constexpr Index kMaxQueries = 144;
  return std::clamp(machine.cache_bytes / 2 / Index{sizeof(float)} / keys, kMinQueries, kMaxQueries);
}

class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(const Attention& attention, const Setup& setup)
      : CpuKernel(setup, "attention"),
        views_(views_of(attention)),
        keys_(attention.keys.shape.end()[-2]),
        pitch_(round_up(keys_, kLineFloats)),
        zeroes_nan_(attention.zeroes_nan),
        scale_and_bias_(copy_bytecode()),
        blocks_(views_[Output].shape, 1,
                {1, query_block_size(keys_, *setup.machine), attention.output.shape.back()}),
        score_gemm_(simd(), blocks_.max_extents()[1], attention.queries.shape.back()),
        value_gemm_(simd(), blocks_.max_extents()[1], keys_) {
    constexpr auto kApply = BytecodeOp::Action::Apply;
    if (attention.scale != 1)
      scale_and_bias_.push_back({kApply, Op::Mul, BytecodeOp::Operand::Number, 0, attention.scale});
    for (int bias = 1; bias <= std::ssize(attention.biases); ++bias)
      scale_and_bias_.push_back({kApply, Op::Add, BytecodeOp::Operand::Input, bias});
    reserve_workspace(std::max(score_gemm_.workspace_floats(), value_gemm_.workspace_floats()));
    scores_ = reserve_workspace(blocks_.max_extents()[1] * pitch_);
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const Index queries = block.extents[1];
      Block all_keys = block;
      all_keys.origin[views_[Output].rank() - 2] = 0;
      Box keys = all_keys.box(dispatch, views_[Keys]);
      std::swap(keys.strides[1], keys.strides[2]);

      const Box scores = Box::of(workspace + scores_, {0, pitch_, 1});
      score_gemm_.multiply(block.box(dispatch, views_[Queries]), keys, scores, queries, keys_, workspace);
      apply_softmax(dispatch, block, scores);
      value_gemm_.multiply(scores, all_keys.box(dispatch, views_[Values]),
                           block.box(dispatch, views_[Output]), queries, block.extents[2], workspace);
    });
  }

 private:
  void apply_softmax(const Dispatch& dispatch, const Block& block, const Box& scores) const {
    const Index queries = block.extents[1];
    if (scale_and_bias_.size() > 1) {
      BoxList boxes;
      boxes.add(scores);
      for (const View& bias : std::span(views_).subspan(FirstBias)) boxes.add(block.box(dispatch, bias));
      boxes.add(scores);
      evaluate(simd(), scale_and_bias_, boxes, {1, queries, keys_});
    }
    simd().softmax_rows(scores.rows(), scores.rows(), queries, keys_);
    for (Index query = 0; zeroes_nan_ && query < queries; ++query) {
      if (float* probabilities = scores.rows()[query]; std::isnan(*probabilities))
        std::fill_n(probabilities, keys_, 0.0F);
    }
  }

  std::vector<View> views_;
  Index keys_;
  Index pitch_;  ///< The row stride of the scores, in floats.
  bool zeroes_nan_;
  Bytecode scale_and_bias_;
  Blocks blocks_;  ///< Each block is a range of whole rows of one output matrix.
  PanelGemm score_gemm_;
  PanelGemm value_gemm_;
  Index scores_ = 0;  ///< The offset of the scores in a workspace.
};

}  // namespace

std::unique_ptr<Kernel> compile(const Attention& attention, const Setup& setup) {
  return std::make_unique<AttentionKernel>(attention, setup);
}

}  // namespace impasto::cpu
