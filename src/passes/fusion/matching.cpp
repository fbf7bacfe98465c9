#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Whether `seen` broadcasts `written`, whose last axis has extent 1, along that axis.
bool repeats_rows(const View& seen, const View& written) {
  return !varies_along(seen, seen.rank() - 1) && same_elements(sliced(seen, seen.rank() - 1, 0, 1), written);
}

}  // namespace

const Elementwise* writer_of(const Rewriter& rewriter, const View& view, Op op) {
  const std::optional<StepId> step = rewriter.writer(view.storage);
  const auto* map = step ? rewriter.get<Elementwise>(*step) : nullptr;
  return map != nullptr && map->expr.instructions.size() == 1 && map->expr.instructions[0].op == op ? map
                                                                                                    : nullptr;
}

std::optional<BinaryStep> as_binary_step(const Elementwise& map, StorageId storage) {
  const auto is_float = [](const View& view) { return view.type == DataType::Float32; };
  if (map.expr.instructions.size() != 1 || !is_float(map.output) ||
      !std::ranges::all_of(map.inputs, is_float))
    return std::nullopt;
  const auto& [op, arguments] = map.expr.instructions[0];
  const auto is_main = [&](const ExprArg& arg) {
    return arg.kind == ExprArg::Kind::Input && map.inputs[arg.index].storage == storage;
  };
  const bool swaps = !is_main(arguments[0]) && (op == Op::Add || op == Op::Mul);
  const ExprArg& main = arguments[swaps ? 1 : 0];
  const ExprArg& other = arguments[swaps ? 0 : 1];
  if (arity(op) != 2 || !is_main(main) || is_main(other)) return std::nullopt;
  return BinaryStep{
      op, map.inputs[main.index],
      other.kind == ExprArg::Kind::Input ? std::optional(map.inputs[other.index]) : std::nullopt,
      other.number};
}

std::optional<View> squares_summed_into(const Rewriter& rewriter, const View& sums) {
  const std::optional<StepId> last = rewriter.writer(sums.storage);
  const auto* reduce = last ? rewriter.get<Reduce>(*last) : nullptr;
  if (reduce == nullptr || reduce->kind != Reduce::Kind::Sum || !same_elements(reduce->output, sums))
    return std::nullopt;
  const std::optional<StepId> first = rewriter.writer(reduce->input.storage);
  const auto* map = first ? rewriter.get<Elementwise>(*first) : nullptr;
  if (map == nullptr || map->expr.instructions.size() != 1 || map->output.type != DataType::Float32 ||
      !same_elements(map->output, reduce->input))
    return std::nullopt;
  const auto& [op, arguments] = map->expr.instructions[0];
  const auto is_first_input = [&](const ExprArg& arg) {
    return arg.kind == ExprArg::Kind::Input && same_elements(map->inputs[arg.index], map->inputs[0]);
  };
  if (op != Op::Mul || !is_first_input(arguments[0]) || !is_first_input(arguments[1])) return std::nullopt;
  return map->inputs[0];
}

std::optional<L2NormalizedRows> as_l2_normalized(const Rewriter& rewriter, const View& scaled) {
  const Elementwise* quotient = writer_of(rewriter, scaled, Op::Div);
  if (quotient == nullptr || quotient->inputs.size() != 2 || !same_elements(quotient->output, scaled))
    return std::nullopt;
  const auto& args = quotient->expr.instructions[0].arguments;
  const View& rows = quotient->inputs[args[0].index];
  const View& lengths = quotient->inputs[args[1].index];

  const Elementwise* bound = writer_of(rewriter, lengths, Op::Max);
  if (bound == nullptr || bound->inputs.size() != 1 || !repeats_rows(lengths, bound->output))
    return std::nullopt;
  const ExprArg& epsilon = bound->expr.instructions[0].arguments[1];
  const Elementwise* root = writer_of(rewriter, bound->inputs[0], Op::Sqrt);
  if (epsilon.kind != ExprArg::Kind::Number || root == nullptr ||
      !same_elements(root->output, bound->inputs[0]))
    return std::nullopt;

  const std::optional<View> squared = squares_summed_into(rewriter, root->inputs[0]);
  if (!squared || !same_elements(*squared, rows)) return std::nullopt;
  return L2NormalizedRows{rows, static_cast<float>(epsilon.number)};
}

}  // namespace impasto
