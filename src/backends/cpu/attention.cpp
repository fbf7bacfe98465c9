// Attention, for so few queries at a time that their scores stay in the cache.
#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/evaluator.h"
#include "backends/cpu/panel_product.h"

namespace impasto::cpu {
namespace {

enum Role : std::uint8_t { Output, Queries, Keys, Values, FirstBias };

std::vector<View> views_of(const Attention& attention) {
  std::vector<View> views{attention.output, attention.queries, attention.keys, attention.values};
  views.insert(views.end(), attention.biases.begin(), attention.biases.end());
  return merge_leading_axes(views, 2);
}

/// Each task packs all keys and values, so it takes as many queries as half of the cache has room for.
Index queries_at_once(Index keys, const Machine& machine) {
  constexpr Index kFewest = 48;
  constexpr Index kMost = 144;
  return std::clamp(machine.cache_bytes / 2 / Index{sizeof(float)} / keys, kFewest, kMost);
}

class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(const Attention& attention, const Setup& setup)
      : CpuKernel(setup, "attention"),
        views_(views_of(attention)),
        keys_(attention.keys.shape.end()[-2]),
        pitch_(round_up(keys_, kLineFloats)),
        zeroes_nan_(attention.zeroes_nan),
        adjustment_(copying_chain()),
        blocks_(views_[Output].shape, 1,
                {1, queries_at_once(keys_, *setup.machine), attention.output.shape.back()}),
        scoring_(simd(), blocks_.largest()[1], attention.queries.shape.back()),
        blending_(simd(), blocks_.largest()[1], keys_) {
    constexpr auto kApply = BytecodeOp::Action::Apply;
    if (attention.scale != 1)
      adjustment_.push_back({kApply, Op::Mul, BytecodeOp::Operand::Number, 0, attention.scale});
    for (int bias = 1; bias <= std::ssize(attention.biases); ++bias)
      adjustment_.push_back({kApply, Op::Add, BytecodeOp::Operand::Input, bias});
    reserve_workspace(std::max(scoring_.workspace_floats(), blending_.workspace_floats()));
    scores_ = reserve_workspace(blocks_.largest()[1] * pitch_);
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
      scoring_.multiply(block.box(dispatch, views_[Queries]), keys, scores, queries, keys_, workspace);
      turn_into_shares(dispatch, block, scores);
      blending_.multiply(scores, all_keys.box(dispatch, views_[Values]), block.box(dispatch, views_[Output]),
                         queries, block.extents[2], workspace);
    });
  }

 private:
  void turn_into_shares(const Dispatch& dispatch, const Block& block, const Box& scores) const {
    const Index queries = block.extents[1];
    if (adjustment_.size() > 1) {
      BoxList boxes;
      boxes.add(scores);
      for (const View& bias : std::span(views_).subspan(FirstBias)) boxes.add(block.box(dispatch, bias));
      boxes.add(scores);
      evaluate(simd(), adjustment_, boxes, {1, queries, keys_});
    }
    simd().softmax_rows(scores.rows(), scores.rows(), queries, keys_);
    for (Index query = 0; zeroes_nan_ && query < queries; ++query) {
      if (float* shares = scores.rows()[query]; std::isnan(*shares)) std::fill_n(shares, keys_, 0.0F);
    }
  }

  std::vector<View> views_;
  Index keys_;
  Index pitch_;  ///< Of the scores.
  bool zeroes_nan_;
  Bytecode adjustment_;
  Blocks blocks_;  ///< Each is some whole rows of one matrix of the output.
  PanelProduct scoring_;
  PanelProduct blending_;
  Index scores_ = 0;  ///< In a workspace.
};

}  // namespace

std::unique_ptr<Kernel> compile(const Attention& attention, const Setup& setup) {
  return std::make_unique<AttentionKernel>(attention, setup);
}

}  // namespace impasto::cpu
