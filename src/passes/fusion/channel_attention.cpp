// Matches Restormer's channel attention. It runs while element-wise steps still have one instruction each.
#include "passes/fusion/fusion.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Returns the only reader of `matrices` if it is of this kind, and stores its id in `step`.
template <class Kind>
const Kind* reader_of(const Rewriter& rewriter, const View& matrices, StepId& step) {
  const std::optional<StepId> reader = rewriter.only_reader(matrices.storage);
  if (reader) step = *reader;
  return reader ? rewriter.get<Kind>(*reader) : nullptr;
}

/// Returns the scale of each matrix, if the step only multiplies the scores by such a scale.
std::optional<View> as_temperature(const Elementwise& map, const View& scores, Program& program) {
  const std::optional<BinaryStep> step = as_binary_step(map, scores.storage);
  if (!step || !same_elements(step->seen, scores) || (step->op != Op::Mul && !step->factor()))
    return std::nullopt;
  View factors;
  if (step->operand) {
    factors = *step->operand;
  } else {
    Tensor number(DataType::Float32, {});
    number.values<float>()[0] = static_cast<float>(*step->factor());
    factors = broadcast(program.add_constant(number), scores.shape);
  }
  const int rank = scores.rank() - 2;
  if (varies_along(factors, rank) || varies_along(factors, rank + 1)) return std::nullopt;
  factors.shape.resize(rank);
  factors.strides.resize(rank);
  return factors;
}

void fuse_from(Rewriter& rewriter, const MatMul& first) {
  const std::optional<L2NormalizedRows> queries = as_l2_normalized(rewriter, first.left);
  const std::optional<L2NormalizedRows> keys =
      queries ? as_l2_normalized(rewriter, transposed(first.right)) : std::nullopt;
  if (!keys || queries->min_length != keys->min_length || queries->rows.shape != keys->rows.shape) return;

  StepId last = 0;
  View scores = first.output;
  Elementwise scaling{
      .expr = {{{Op::Mul, {ExprArg::input(0), ExprArg::constant(1)}}}}, .inputs = {scores}, .output = scores};
  if (const auto* map = reader_of<Elementwise>(rewriter, scores, last)) scaling = *map;
  const std::optional<View> temperature = as_temperature(scaling, scores, rewriter.program());
  const auto* softmax = reader_of<Softmax>(rewriter, scaling.output, last);
  if (!temperature || softmax == nullptr || !same_elements(softmax->input, scaling.output)) return;
  const auto* second = reader_of<MatMul>(rewriter, softmax->output, last);
  if (second == nullptr || !same_elements(second->left, softmax->output) ||
      second->right.shape != keys->rows.shape || second->right.storage == softmax->output.storage)
    return;

  const ChannelAttention attention{
      transposed(queries->rows), transposed(keys->rows), transposed(second->right),
      keys->min_length,          *temperature,           transposed(second->output)};
  if (rewriter.accepts(attention)) rewriter.replace(last, attention);
}

}  // namespace

void fuse_channel_attention(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    if (const auto* gemm = rewriter.get<MatMul>(step)) fuse_from(rewriter, *gemm);
  }
  rewriter.remove_unused();
}

}  // namespace impasto
