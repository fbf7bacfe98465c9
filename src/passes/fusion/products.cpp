// Rewrites that give long sums of products the shapes that their kernels are fast on.
#include <algorithm>

#include "base/arithmetic.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Gives the number of equal parts to cut a product's K into, which is 1 unless it has too few results to
/// keep a device busy.
std::int64_t split_count(const MatMul& product) {
  constexpr std::int64_t kTileSide = 64;
  constexpr std::int64_t kEnoughTiles = 1024;
  constexpr std::int64_t kShortestPart = 256;
  const Shape& shape = product.output.shape;
  const std::int64_t rows = shape.end()[-2];
  const std::int64_t columns = shape.back();
  const std::int64_t tiles =
      product.output.count() / (rows * columns) * divide_up(rows, kTileSide) * divide_up(columns, kTileSide);
  const std::int64_t depth = product.left.shape.back();
  if (tiles > kEnoughTiles / 16 || depth < 8 * kShortestPart || product.output.rank() == kMaxRank) return 1;
  std::int64_t parts = std::min(depth / kShortestPart, kEnoughTiles / tiles);
  while (depth % parts != 0) --parts;
  return parts;
}

/// Cuts an axis into `parts`, which become the first axis.
View in_parts(View view, int axis, std::int64_t parts) {
  view.shape[axis] /= parts;
  view.strides.insert(view.strides.begin(), view.strides[axis] * view.shape[axis]);
  view.shape.insert(view.shape.begin(), parts);
  return view;
}

void factor_sum_of_squares(Editor& editor, StepId step) {
  Reduce sum = *editor.get<Reduce>(step);
  const std::optional<View> terms = squares_summed_into(editor, sum.output);
  const std::optional<StepId> writer =
      terms && editor.only_reader(terms->storage) ? editor.writer(terms->storage) : std::nullopt;
  const auto* product = writer ? editor.get<Elementwise>(*writer) : nullptr;
  if (product == nullptr || product->inputs.size() != 2 || !same_elements(product->output, *terms)) return;
  const View weights = product->inputs[main_input(*product)];
  const std::optional<Combination> scaling = as_combination(*product, weights.storage);
  if (!editor.program().is_constant(weights) || !scaling || scaling->op != Op::Mul) return;

  Shape shape = weights.shape;
  for (int axis = 0; axis < weights.rank(); ++axis) {
    if (sum.output.shape[axis] == 1 && !varies_along(*scaling->operand, axis)) shape[axis] = 1;
  }
  if (shape == weights.shape) return;
  View factors = *scaling->operand;
  factors.shape = shape;

  Elementwise squares{.inputs = {weights}};
  squares.formula.add(Op::Mul, Term::input(0), Term::input(0));
  const View all = editor.compute_before(step, squares, weights.shape, weights);
  squares.inputs = {factors, editor.compute_before(step, Reduce{Reduce::Kind::Sum, all}, shape, weights)};
  squares.formula.add(Op::Mul, squares.formula.value(), Term::input(1));
  sum.input = editor.compute_before(step, squares, shape, weights);
  editor.replace(step, std::move(sum));
}

}  // namespace

void split_long_products(Editor& editor) {
  for (StepId step = 0, end = editor.step_count(); step < end; ++step) {
    const auto* found = editor.get<MatMul>(step);
    const std::int64_t parts = found != nullptr ? split_count(*found) : 1;
    if (parts == 1) continue;
    const MatMul whole = *found;
    const int rank = whole.output.rank();
    Shape shape = whole.output.shape;
    shape.insert(shape.begin(), parts);
    const View partial = editor.program().allocate(DataType::Float32, shape);
    editor.insert_before(
        step, MatMul{in_parts(whole.left, rank - 1, parts), in_parts(whole.right, rank - 2, parts), partial});
    editor.replace(step, Reduce{Reduce::Kind::Sum, partial, with_rank(whole.output, rank + 1)});
  }
  editor.settle();
}

void factor_sums_of_squares(Editor& editor) {
  for (StepId step = 0, end = editor.step_count(); step < end; ++step) {
    if (editor.get<Reduce>(step) != nullptr) factor_sum_of_squares(editor, step);
  }
  editor.settle();
  editor.remove_unused();
}

}  // namespace impasto
