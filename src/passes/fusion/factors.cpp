// Steps such as `((x - mean) / deviation * gamma + beta)` become `x * scale + shift`, with small steps before
// them that compute the two factors.
#include <algorithm>

#include "passes/fusion/affine.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"

namespace impasto {
namespace {

/// `image * scale + shift`, in terms of a formula over the inputs that are the same at every pixel.
struct Line {
  Term scale = Term::constant(0);
  Term shift = Term::constant(0);

  bool is_flat() const { return scale == Term::constant(0); }
};

/// A step in the form `activation(image * scale + shift)`.
struct Factored {
  Formula factors;
  Line line;
  std::optional<Instruction> activation;
};

/// Appends an instruction, unless its result is plain to see.
Term simplified(Formula& formula, Op op, const Term& a, const Term& b) {
  if (a.kind == Term::Kind::Number && b.kind == Term::Kind::Number)
    return Term::constant(apply_op(op, a.number, b.number));
  const bool is_sum = op == Op::Add || op == Op::Sub;
  const Term neutral = Term::constant(is_sum ? 0 : 1);
  if (b == neutral || (!is_sum && a == Term::constant(0))) return a;
  if (a == neutral && (op == Op::Add || op == Op::Mul)) return b;
  return formula.add(op, a, b);
}

std::optional<Line> combined(Formula& factors, Op op, Line a, Line b) {
  if (op == Op::Add || op == Op::Sub)
    return Line{simplified(factors, op, a.scale, b.scale), simplified(factors, op, a.shift, b.shift)};
  if (op == Op::Mul && a.is_flat()) std::swap(a, b);
  if ((op != Op::Mul && op != Op::Div) || !b.is_flat()) return std::nullopt;
  return Line{simplified(factors, op, a.scale, b.shift), simplified(factors, op, a.shift, b.shift)};
}

/// Whether the last instruction is a ReLU, leaky or not, of the one before it.
bool ends_in_activation(const Formula& formula) {
  const auto& [op, arguments] = formula.instructions.back();
  return arguments[0] == Term::result(formula.value().index - 1) && arguments[1].kind == Term::Kind::Number &&
         (op == Op::PRelu || (op == Op::Max && arguments[1].number == 0));
}

std::optional<Factored> factored(const Formula& formula, int image) {
  Factored result;
  std::span instructions(formula.instructions);
  if (ends_in_activation(formula)) {
    result.activation = instructions.back();
    instructions = instructions.first(instructions.size() - 1);
  }
  std::vector<Line> lines;
  const auto line_of = [&](const Term& term) {
    if (term.kind == Term::Kind::Result) return lines[term.index];
    return term == Term::input(image) ? Line{.scale = Term::constant(1)} : Line{.shift = term};
  };
  for (const auto& [op, arguments] : instructions) {
    const std::optional<Line> line =
        combined(result.factors, op, line_of(arguments[0]), line_of(arguments[1]));
    if (!line) return std::nullopt;
    lines.push_back(*line);
  }
  result.line = lines.back();
  return result;
}

/// How convolutions see a storage, if they are its only readers, directly or through padding.
std::optional<View> as_convolved(const Editor& editor, StorageId storage) {
  std::optional<View> image;
  for (const StepId reader : editor.readers(storage)) {
    if (const auto* pad = editor.get<Pad>(reader)) {
      // Models pad as [batch, channel, row, column].
      if (pad->input.rank() != 4 || !as_convolved(editor, pad->output.storage)) return std::nullopt;
      image = permuted(pad->input, {0, 2, 3, 1});
    } else if (const auto* conv = editor.get<Convolution>(reader);
               conv && conv->sources[0].view.storage == storage) {
      image = conv->sources[0].view;
    } else {
      return std::nullopt;
    }
  }
  return image && editor.is_intermediate(storage) && editor.program().is_whole(*image) ? image : std::nullopt;
}

/// Gives each instruction of the factors a step, to be merged later, and `map` the results as its inputs.
void rewrite(Editor& editor, StepId step, const Elementwise& map, int image, const Factored& form) {
  const Shape small{map.output.shape[Batch], 1, 1, map.output.shape[Channel]};
  std::vector<View> results;
  const auto argument = [&](Elementwise& user, const Shape& shape, const Term& term) {
    if (term.kind == Term::Kind::Number) return term;
    View view = term.kind == Term::Kind::Input ? map.inputs[term.index] : results[term.index];
    view.shape = small;
    user.inputs.push_back(broadcast(view, shape));
    return Term::input(static_cast<int>(user.inputs.size()) - 1);
  };
  for (const auto& [op, arguments] : form.factors.instructions) {
    Elementwise factor;
    const Term a = argument(factor, small, arguments[0]);
    factor.formula.add(op, a, argument(factor, small, arguments[1]));
    results.push_back(editor.compute_before(step, factor, small, {}));
  }

  Elementwise applied{.inputs = {map.inputs[image]}, .output = map.output};
  Formula& formula = applied.formula;
  formula.add(Op::Mul, Term::input(0), argument(applied, map.output.shape, form.line.scale));
  formula.add(Op::Add, formula.value(), argument(applied, map.output.shape, form.line.shift));
  if (form.activation) formula.add(form.activation->op, formula.value(), form.activation->arguments[1]);
  editor.replace(step, std::move(applied));
}

void gather_factors(Editor& editor, StepId step) {
  const Elementwise& given = *editor.get<Elementwise>(step);
  if (given.arithmetic != DataType::Float32 || given.formula.instructions.size() < 2 || given.inputs.empty())
    return;
  const std::optional<View> seen = as_convolved(editor, given.output.storage);
  const std::optional<Elementwise> map = seen ? reindexed_as_output(given, *seen) : std::nullopt;
  if (!map) return;
  const int image = main_input(*map);
  if (std::ranges::count_if(map->inputs, is_uniform) + 1 != std::ssize(map->inputs) ||
      is_uniform(map->inputs[image]) || !suits_a_source(map->inputs[image]) ||
      as_channel_affine(*map, image, editor.program())) {
    return;
  }
  if (const std::optional<Factored> form = factored(map->formula, image))
    rewrite(editor, step, *map, image, *form);
}

}  // namespace

void gather_channel_factors(Editor& editor) {
  for (StepId step = editor.step_count() - 1; step >= 0; --step) {
    if (editor.get<Elementwise>(step) != nullptr) gather_factors(editor, step);
  }
  editor.settle();
  editor.remove_unused();
}

}  // namespace impasto
