#include "passes/fusion/matching.h"

namespace impasto {

std::optional<Combination> as_combination(const Elementwise& map, StorageId storage) {
  const auto is_float = [](const View& view) { return view.type == DataType::Float32; };
  if (map.formula.instructions.size() != 1 || !is_float(map.output) ||
      !std::ranges::all_of(map.inputs, is_float))
    return std::nullopt;
  const auto& [op, arguments] = map.formula.instructions[0];
  const auto is_main = [&](const Term& term) {
    return term.kind == Term::Kind::Input && map.inputs[term.index].storage == storage;
  };
  const bool swaps = !is_main(arguments[0]) && (op == Op::Add || op == Op::Mul);
  const Term& main = arguments[swaps ? 1 : 0];
  const Term& other = arguments[swaps ? 0 : 1];
  if (arity(op) != 2 || !is_main(main) || is_main(other)) return std::nullopt;
  return Combination{op, map.inputs[main.index],
                     other.kind == Term::Kind::Input ? std::optional(map.inputs[other.index]) : std::nullopt,
                     other.number};
}

std::optional<View> squares_summed_into(const Editor& editor, const View& sums) {
  const std::optional<StepId> last = editor.writer(sums.storage);
  const auto* reduce = last ? editor.get<Reduce>(*last) : nullptr;
  if (reduce == nullptr || reduce->kind != Reduce::Kind::Sum || !same_elements(reduce->output, sums))
    return std::nullopt;
  const std::optional<StepId> first = editor.writer(reduce->input.storage);
  const auto* map = first ? editor.get<Elementwise>(*first) : nullptr;
  if (map == nullptr || map->formula.instructions.size() != 1 || map->output.type != DataType::Float32 ||
      !same_elements(map->output, reduce->input))
    return std::nullopt;
  const auto& [op, arguments] = map->formula.instructions[0];
  const auto is_first_input = [&](const Term& term) {
    return term.kind == Term::Kind::Input && same_elements(map->inputs[term.index], map->inputs[0]);
  };
  if (op != Op::Mul || !is_first_input(arguments[0]) || !is_first_input(arguments[1])) return std::nullopt;
  return map->inputs[0];
}

View transposed(View matrices) {
  std::swap(matrices.shape.back(), matrices.shape.end()[-2]);
  std::swap(matrices.strides.back(), matrices.strides.end()[-2]);
  return matrices;
}

}  // namespace impasto
