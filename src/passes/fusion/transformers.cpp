// Fusions for transformers: scaled dot-product attention, and the gamma and beta of a layer norm.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "graph/value_numbering.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Whether both views are the same matrices in the same order, however their batch axes are grouped.
bool same_matrices(const View& a, const View& b) {
  if (b.rank() < 2 || !std::equal(a.shape.end() - 2, a.shape.end(), b.shape.end() - 2)) return false;
  const std::optional<View> regrouped = reshaped(a, b.shape);
  return regrouped && same_elements(*regrouped, b);
}

/// Returns a step that computes an additive bias of 0 and -infinity, if `map` only sets some of the scores to
/// -infinity (`masked_fill`). The step has no output yet.
std::optional<Elementwise> as_mask(const Elementwise& map, const View& scores) {
  if (map.expr.instructions.size() != 1 || map.inputs.size() != 2) return std::nullopt;
  auto [op, arguments] = map.expr.instructions[0];
  const ExprArg hidden = ExprArg::constant(-std::numeric_limits<double>::infinity());
  ExprArg& shown = arguments[arguments[1] == hidden ? 2 : 1];
  if (op != Op::Select || arguments[0] != ExprArg::input(0) || shown != ExprArg::input(1) ||
      std::ranges::count(arguments, hidden) != 1 || map.output.type != DataType::Float32 ||
      map.inputs[0].storage == scores.storage || !same_matrices(scores, map.inputs[1]))
    return std::nullopt;
  shown = ExprArg::constant(0);
  return Elementwise{.expr = {{{op, arguments}}}, .inputs = {distinct_part(map.inputs[0])}};
}

/// A bias that was made from a mask. `MaskBiases` caches them by `value_key`, since the layers of a network
/// mostly share one.
struct MaskBias {
  View bias;
  StepId ready_at = 0;
};
using MaskBiases = std::unordered_map<std::string, MaskBias>;

/// Matches attention by following the scores from the first GEMM to the second.
class AttentionMatch {
 public:
  AttentionMatch(Rewriter& rewriter, StepId first, const MatMul& gemm, MaskBiases& mask_biases)
      : rewriter_(rewriter),
        mask_biases_(mask_biases),
        attention_{.queries = gemm.left, .keys = transposed(gemm.right)},
        scores_(gemm.output),
        steps_{first} {}

  void fuse() {
    while (const auto* map = next<Elementwise>()) {
      if (!take_mask(*map) && !take_scale_or_bias(*map)) return;
    }
    const auto* softmax = next<Softmax>();
    if (softmax == nullptr || !same_matrices(scores_, softmax->input)) return;
    scores_ = softmax->output;
    if (const auto* map = next<Elementwise>(); map != nullptr && !take_nan_guard(*map)) return;
    const auto* gemm = next<MatMul>();
    if (gemm == nullptr || !same_matrices(scores_, gemm->left) || gemm->right.storage == scores_.storage)
      return;
    attention_.values = gemm->right;
    attention_.output = gemm->output;
    if (!unify_batch_axes()) return;
    if (!std::isnormal(attention_.scale) || !rewriter_.accepts(attention_)) return;

    const StepId last = std::ranges::max(steps_);
    for (const StepId step : steps_) {
      if (step != last) rewriter_.remove(step);
    }
    rewriter_.replace(last, attention_);
    for (const auto& [step, mask] : new_masks_) {
      rewriter_.insert_before(step, mask);
      mask_biases_[*value_key(mask)] = {mask.output, step};
    }
  }

 private:
  /// Adds the only reader of the scores to the match, if it is of this kind.
  template <class Kind>
  const Kind* next() {
    const std::optional<StepId> reader = rewriter_.only_reader(scores_.storage);
    const Kind* step = reader ? rewriter_.get<Kind>(*reader) : nullptr;
    if (step != nullptr) steps_.push_back(*reader);
    return step;
  }

  bool take_scale_or_bias(const Elementwise& map) {
    const std::optional<BinaryStep> step = as_binary_step(map, scores_.storage);
    if (!step || !same_matrices(scores_, step->seen)) return false;
    scores_ = map.output;
    if (step->factor() && attention_.biases.empty()) {
      attention_.scale *= static_cast<float>(*step->factor());
      return true;
    }
    if (step->op != Op::Add || !step->operand) return false;
    if (!is_zero(*step->operand)) attention_.biases.push_back(*step->operand);
    return attention_.biases.size() <= Attention::kMaxBiases;
  }

  bool take_mask(const Elementwise& map) {
    std::optional<Elementwise> mask = as_mask(map, scores_);
    if (!mask || attention_.biases.size() == Attention::kMaxBiases) return false;
    mask->output = rewriter_.program().allocate(DataType::Float32, mask->inputs[0].shape);
    const auto known = mask_biases_.find(*value_key(*mask));
    const bool is_ready = known != mask_biases_.end() && known->second.ready_at < steps_.back();
    if (!is_ready) new_masks_.emplace_back(steps_.back(), *mask);
    attention_.biases.push_back(broadcast(is_ready ? known->second.bias : mask->output, map.output.shape));
    scores_ = map.output;
    return true;
  }

  /// Whether the view is a constant of zeros, such as a mask that hides nothing.
  bool is_zero(const View& view) const {
    const std::optional<Tensor>& constant = rewriter_.program().storages[view.storage].constant;
    return constant && std::ranges::all_of(constant->values<float>(), [](float value) { return value == 0; });
  }

  bool take_nan_guard(const Elementwise& map) {
    const std::vector<Instruction>& instructions = map.expr.instructions;
    if (instructions.size() != 1 || instructions[0].op != Op::NanToZero ||
        !same_matrices(scores_, map.inputs[0]))
      return false;
    scores_ = map.output;
    attention_.zeroes_nan = true;
    return true;
  }

  /// Gives all views the finest grouping of the batch axes. A mask for shifted windows splits the batch into
  /// images and windows.
  bool unify_batch_axes() {
    std::vector<View*> views{&attention_.queries, &attention_.keys, &attention_.values, &attention_.output};
    for (View& bias : attention_.biases) views.push_back(&bias);
    Shape shape = (*std::ranges::max_element(views, {}, &View::rank))->shape;
    return std::ranges::all_of(views, [&](View* view) {
      std::copy(view->shape.end() - 2, view->shape.end(), shape.end() - 2);
      const std::optional<View> regrouped = reshaped(*view, shape);
      if (regrouped) *view = *regrouped;
      return regrouped.has_value();
    });
  }

  Rewriter& rewriter_;
  MaskBiases& mask_biases_;
  Attention attention_;
  View scores_;
  std::vector<StepId> steps_;
  /// The new mask biases, each with the step that it replaces.
  std::vector<std::pair<StepId, Elementwise>> new_masks_;
};

std::optional<LayerNorm> with_consumer(LayerNorm norm, const Elementwise& map, const Program& program) {
  const std::optional<Consumer> consumer = as_consumer(norm.output, map, program);
  const auto step = consumer ? as_binary_step(consumer->map, norm.output.storage) : std::nullopt;
  if (!step || !step->operand || norm.bias) return std::nullopt;
  const View& operand = *step->operand;
  const std::int64_t length = operand.shape.back();
  if (operand.strides.back() != 1 || distinct_count(operand) != length) return std::nullopt;
  if (step->op != Op::Add && (step->op != Op::Mul || norm.gain)) return std::nullopt;
  (step->op == Op::Add ? norm.bias : norm.gain) =
      View{operand.storage, operand.type, operand.offset, {length}, {1}};
  norm.output = consumer->map.output;
  return norm;
}

}  // namespace

void fuse_attention(Rewriter& rewriter) {
  MaskBiases mask_biases;
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    if (const auto* gemm = rewriter.get<MatMul>(step))
      AttentionMatch(rewriter, step, *gemm, mask_biases).fuse();
  }
  if (!mask_biases.empty()) rewriter.compact();
}

void fuse_norm_parameters(Rewriter& rewriter) {
  // The fused step replaces its consumer, and the loop visits it again there.
  for (StepId step = 0; step < rewriter.step_count(); ++step) {
    const auto* norm = rewriter.get<LayerNorm>(step);
    const std::optional<StepId> next = norm ? rewriter.only_reader(norm->output.storage) : std::nullopt;
    const auto* map = next ? rewriter.get<Elementwise>(*next) : nullptr;
    const std::optional<LayerNorm> fused =
        map ? with_consumer(*norm, *map, rewriter.program()) : std::nullopt;
    if (!fused) continue;
    rewriter.remove(step);
    rewriter.replace(*next, *fused);
  }
}

}  // namespace impasto
