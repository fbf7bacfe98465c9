#include "passes/fusion/matching.h"

namespace impasto {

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

}  // namespace impasto
