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

void factor_sum_of_squares(Rewriter& rewriter, StepId step) {
  Reduce sum = *rewriter.get<Reduce>(step);
  const std::optional<View> terms = squares_summed_into(rewriter, sum.output);
  const std::optional<StepId> writer =
      terms && rewriter.only_reader(terms->storage) ? rewriter.writer(terms->storage) : std::nullopt;
  const auto* product = writer ? rewriter.get<Elementwise>(*writer) : nullptr;
  if (product == nullptr || product->inputs.size() != 2 || !same_elements(product->output, *terms)) return;
  const View weights = product->inputs[main_input(*product)];
  const std::optional<Combination> scaling = as_combination(*product, weights.storage);
  if (!rewriter.program().is_constant(weights) || !scaling || scaling->op != Op::Mul) return;

  Shape shape = weights.shape;
  for (int axis = 0; axis < weights.rank(); ++axis) {
    if (sum.output.shape[axis] == 1 && !varies_along(*scaling->operand, axis)) shape[axis] = 1;
  }
  if (shape == weights.shape) return;
  View factors = *scaling->operand;
  factors.shape = shape;

  Elementwise squares{.inputs = {weights}};
  squares.expr.add(Op::Mul, ExprArg::input(0), ExprArg::input(0));
  const View all = rewriter.compute_before(step, squares, weights.shape, weights);
  squares.inputs = {factors, rewriter.compute_before(step, Reduce{Reduce::Kind::Sum, all}, shape, weights)};
  squares.expr.add(Op::Mul, squares.expr.value(), ExprArg::input(1));
  sum.input = rewriter.compute_before(step, squares, shape, weights);
  rewriter.replace(step, std::move(sum));
}

}  // namespace

void split_long_products(Rewriter& rewriter) {
  for (StepId step = 0, end = rewriter.step_count(); step < end; ++step) {
    const auto* found = rewriter.get<MatMul>(step);
    const std::int64_t parts = found != nullptr ? split_count(*found) : 1;
    if (parts == 1) continue;
    const MatMul whole = *found;
    const int rank = whole.output.rank();
    Shape shape = whole.output.shape;
    shape.insert(shape.begin(), parts);
    const View partial = rewriter.program().allocate(DataType::Float32, shape);
    rewriter.insert_before(
        step, MatMul{in_parts(whole.left, rank - 1, parts), in_parts(whole.right, rank - 2, parts), partial});
    rewriter.replace(step, Reduce{Reduce::Kind::Sum, partial, with_rank(whole.output, rank + 1)});
  }
  rewriter.compact();
}

void factor_sums_of_squares(Rewriter& rewriter) {
  for (StepId step = 0, end = rewriter.step_count(); step < end; ++step) {
    if (rewriter.get<Reduce>(step) != nullptr) factor_sum_of_squares(rewriter, step);
  }
  rewriter.compact();
  rewriter.remove_unused();
}

}  // namespace impasto
