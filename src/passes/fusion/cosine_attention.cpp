// Matches Swin V2's cosine attention. It runs while element-wise steps still have one instruction each.
#include <cmath>

#include "passes/fusion/fusion.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Returns `operand`, a view of the step that writes `tokens`, indexed as those are.
std::optional<View> indexed_like(const View& operand, const Elementwise& map, const View& tokens,
                                 const Program& program) {
  return program.is_whole(tokens) ? reindexed(operand, map.output, tokens) : std::nullopt;
}

/// Takes a constant scale for each matrix off the tokens, and returns it.
std::optional<View> take_temperature(const Rewriter& rewriter, View& tokens) {
  const Program& program = rewriter.program();
  const Elementwise* product = writer_of(rewriter, tokens, Op::Mul);
  if (product == nullptr || product->inputs.size() != 2) return std::nullopt;
  const int scale = program.is_constant(product->inputs[0]) ? 0 : 1;
  const std::optional<View> unscaled = indexed_like(product->inputs[1 - scale], *product, tokens, program);
  std::optional<View> factors = indexed_like(product->inputs[scale], *product, tokens, program);
  const int rank = tokens.rank() - 2;
  if (!unscaled || !factors || !program.is_constant(*factors) || factors->type != DataType::Float32 ||
      varies_along(*factors, rank) || varies_along(*factors, rank + 1) ||
      !std::ranges::all_of(program.storages[factors->storage].constant->values<float>(), [](float factor) {
        return std::abs(factor) <= Attention::Cosine::kMaxTemperature;
      }))
    return std::nullopt;
  tokens = *unscaled;
  factors->shape.resize(rank);
  factors->strides.resize(rank);
  return factors;
}

/// Takes the L2 normalisation off the tokens, and returns its lower bound.
std::optional<float> take_normalization(const Rewriter& rewriter, View& tokens) {
  const Elementwise* quotient = writer_of(rewriter, tokens, Op::Div);
  const auto normalized = quotient != nullptr ? as_l2_normalized(rewriter, quotient->output) : std::nullopt;
  if (!normalized || tokens.shape.back() != quotient->output.shape.back() ||
      tokens.strides.back() != quotient->output.strides.back())
    return std::nullopt;
  const std::optional<View> rows = indexed_like(normalized->rows, *quotient, tokens, rewriter.program());
  if (!rows) return std::nullopt;
  tokens = *rows;
  return normalized->min_length;
}

std::optional<Attention> as_cosine(const Rewriter& rewriter, Attention attention) {
  std::optional<View> temperature = take_temperature(rewriter, attention.queries);
  if (!temperature) temperature = take_temperature(rewriter, attention.keys);
  const std::optional<float> min_length = take_normalization(rewriter, attention.queries);
  if (!min_length || !std::isnormal(*min_length) || *min_length < 0 ||
      min_length != take_normalization(rewriter, attention.keys))
    return std::nullopt;
  if (!temperature)
    temperature =
        broadcast(rewriter.program().add_constant(Tensor::floats({}, {1})), attention.output.batch_shape());
  attention.cosine = {*min_length, *temperature};
  return attention;
}

}  // namespace

void fuse_cosine_attention(Rewriter& rewriter) {
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* attention = rewriter.get<Attention>(step);
    std::optional<Attention> fused = attention != nullptr ? as_cosine(rewriter, *attention) : std::nullopt;
    if (fused && rewriter.accepts(*fused)) rewriter.replace(step, std::move(*fused));
  }
  rewriter.remove_unused();
}

}  // namespace impasto
