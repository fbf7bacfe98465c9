// Collapses per-channel arithmetic such as `(x - mean) / deviation * gamma + beta` into `x * scale + shift`,
// which fits a convolution's prologue. Small steps before it compute the scale and the shift.
#include <algorithm>

#include "passes/fusion/affine.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/images.h"

namespace impasto {
namespace {

/// The value `image * scale + shift`. Both coefficients refer to an expression over the inputs that are the
/// same at every pixel.
struct AffineForm {
  ExprArg scale = ExprArg::constant(0);
  ExprArg shift = ExprArg::constant(0);

  bool is_image_independent() const { return scale == ExprArg::constant(0); }
};

/// A step in the form `activation(image * scale + shift)`.
struct Factored {
  Expr factors;
  AffineForm affine;
  std::optional<Instruction> activation;
};

/// Appends an instruction, unless constant folding or an algebraic identity gives its result.
ExprArg simplified(Expr& expr, Op op, const ExprArg& a, const ExprArg& b) {
  if (a.kind == ExprArg::Kind::Number && b.kind == ExprArg::Kind::Number)
    return ExprArg::constant(apply_op(op, a.number, b.number));
  const bool is_sum = op == Op::Add || op == Op::Sub;
  const ExprArg neutral = ExprArg::constant(is_sum ? 0 : 1);
  if (b == neutral || (!is_sum && a == ExprArg::constant(0))) return a;
  if (a == neutral && (op == Op::Add || op == Op::Mul)) return b;
  return expr.add(op, a, b);
}

std::optional<AffineForm> combined(Expr& factors, Op op, AffineForm a, AffineForm b) {
  if (op == Op::Add || op == Op::Sub)
    return AffineForm{simplified(factors, op, a.scale, b.scale), simplified(factors, op, a.shift, b.shift)};
  if (op == Op::Mul && a.is_image_independent()) std::swap(a, b);
  if ((op != Op::Mul && op != Op::Div) || !b.is_image_independent()) return std::nullopt;
  return AffineForm{simplified(factors, op, a.scale, b.shift), simplified(factors, op, a.shift, b.shift)};
}

/// Whether the last instruction is a ReLU or a leaky ReLU of the one before it.
bool ends_in_activation(const Expr& expr) {
  const auto& [op, arguments] = expr.instructions.back();
  return arguments[0] == ExprArg::result(expr.value().index - 1) &&
         arguments[1].kind == ExprArg::Kind::Number &&
         (op == Op::PRelu || (op == Op::Max && arguments[1].number == 0));
}

std::optional<Factored> factored(const Expr& expr, int image) {
  Factored result;
  std::span instructions(expr.instructions);
  if (ends_in_activation(expr)) {
    result.activation = instructions.back();
    instructions = instructions.first(instructions.size() - 1);
  }
  std::vector<AffineForm> affines;
  const auto affine_of = [&](const ExprArg& arg) {
    if (arg.kind == ExprArg::Kind::Result) return affines[arg.index];
    return arg == ExprArg::input(image) ? AffineForm{.scale = ExprArg::constant(1)}
                                        : AffineForm{.shift = arg};
  };
  for (const auto& [op, arguments] : instructions) {
    const std::optional<AffineForm> affine =
        combined(result.factors, op, affine_of(arguments[0]), affine_of(arguments[1]));
    if (!affine) return std::nullopt;
    affines.push_back(*affine);
  }
  result.affine = affines.back();
  return result;
}

/// Returns the image view through which convolutions read a storage, if they are its only readers, directly
/// or through padding.
std::optional<View> as_convolved(const Rewriter& rewriter, StorageId storage) {
  std::optional<View> image;
  for (const StepId reader : rewriter.readers(storage)) {
    if (const auto* pad = rewriter.get<Pad>(reader)) {
      // Models pad in NCHW.
      if (pad->input.rank() != 4 || !as_convolved(rewriter, pad->output.storage)) return std::nullopt;
      image = permuted(pad->input, {0, 2, 3, 1});
    } else if (const auto* conv = rewriter.get<Convolution>(reader);
               conv && conv->sources[0].view.storage == storage) {
      image = conv->sources[0].view;
    } else {
      return std::nullopt;
    }
  }
  return image && rewriter.is_intermediate(storage) && rewriter.program().is_whole(*image) ? image
                                                                                           : std::nullopt;
}

/// Emits a step for each instruction that computes the scale and the shift, to be merged later, and rewrites
/// `map` to apply the results.
void rewrite(Rewriter& rewriter, StepId step, const Elementwise& map, int image, const Factored& form) {
  const Shape small{map.output.shape[Batch], 1, 1, map.output.shape[Channel]};
  std::vector<View> results;
  const auto argument = [&](Elementwise& user, const Shape& shape, const ExprArg& arg) {
    if (arg.kind == ExprArg::Kind::Number) return arg;
    View view = arg.kind == ExprArg::Kind::Input ? map.inputs[arg.index] : results[arg.index];
    view.shape = small;
    user.inputs.push_back(broadcast(view, shape));
    return ExprArg::input(static_cast<int>(user.inputs.size()) - 1);
  };
  for (const auto& [op, arguments] : form.factors.instructions) {
    Elementwise factor;
    const ExprArg a = argument(factor, small, arguments[0]);
    factor.expr.add(op, a, argument(factor, small, arguments[1]));
    results.push_back(rewriter.compute_before(step, factor, small, {}));
  }

  Elementwise applied{.inputs = {map.inputs[image]}, .output = map.output};
  Expr& expr = applied.expr;
  expr.add(Op::Mul, ExprArg::input(0), argument(applied, map.output.shape, form.affine.scale));
  expr.add(Op::Add, expr.value(), argument(applied, map.output.shape, form.affine.shift));
  if (form.activation) expr.add(form.activation->op, expr.value(), form.activation->arguments[1]);
  rewriter.replace(step, std::move(applied));
}

void collapse_step(Rewriter& rewriter, StepId step) {
  const Elementwise& given = *rewriter.get<Elementwise>(step);
  if (given.arithmetic != DataType::Float32 || given.expr.instructions.size() < 2 || given.inputs.empty())
    return;
  const std::optional<View> seen = as_convolved(rewriter, given.output.storage);
  const std::optional<Elementwise> map = seen ? reindexed_as_output(given, *seen) : std::nullopt;
  if (!map) return;
  const int image = main_input(*map);
  if (std::ranges::count_if(map->inputs, is_uniform) + 1 != std::ssize(map->inputs) ||
      is_uniform(map->inputs[image]) || !suits_conv_source(map->inputs[image]) ||
      as_channel_affine(*map, image, rewriter.program())) {
    return;
  }
  if (const std::optional<Factored> form = factored(map->expr, image))
    rewrite(rewriter, step, *map, image, *form);
}

}  // namespace

void collapse_to_scale_shift(Rewriter& rewriter) {
  for (StepId step = rewriter.step_count() - 1; step >= 0; --step) {
    if (rewriter.get<Elementwise>(step) != nullptr) collapse_step(rewriter, step);
  }
  rewriter.compact();
  rewriter.remove_unused();
}

}  // namespace impasto
