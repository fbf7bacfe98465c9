// Rewrites of long reductions: split-K for GEMMs, and the factoring of StyleGAN2's demodulation.
#include <algorithm>

#include "base/arithmetic.h"
#include "passes/fusion/elementwise.h"
#include "passes/fusion/fusion.h"
#include "passes/fusion/matching.h"

namespace impasto {
namespace {

/// Returns the number of equal splits of K. It is 1 unless the GEMM has too few output tiles to keep a device
/// busy.
std::int64_t split_count(const MatMul& gemm) {
  constexpr std::int64_t kTileSide = 64;
  constexpr std::int64_t kEnoughTiles = 1024;
  constexpr std::int64_t kMinKPerSplit = 256;
  const Shape& shape = gemm.output.shape;
  const std::int64_t rows = shape.end()[-2];
  const std::int64_t columns = shape.back();
  const std::int64_t tiles =
      gemm.output.count() / (rows * columns) * divide_up(rows, kTileSide) * divide_up(columns, kTileSide);
  const std::int64_t k = gemm.left.shape.back();
  if (tiles > kEnoughTiles / 16 || k < 8 * kMinKPerSplit || gemm.output.rank() == kMaxRank) return 1;
  std::int64_t splits = std::min(k / kMinKPerSplit, kEnoughTiles / tiles);
  while (k % splits != 0) --splits;
  return splits;
}

/// Splits an axis into `splits` equal parts, which become a new first axis.
View split_into_batch(View view, int axis, std::int64_t splits) {
  view.shape[axis] /= splits;
  view.strides.insert(view.strides.begin(), view.strides[axis] * view.shape[axis]);
  view.shape.insert(view.shape.begin(), splits);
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
  const std::optional<BinaryStep> scaling = as_binary_step(*product, weights.storage);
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

void split_k_gemms(Rewriter& rewriter) {
  for (StepId step = 0, end = rewriter.step_count(); step < end; ++step) {
    const auto* found = rewriter.get<MatMul>(step);
    const std::int64_t splits = found != nullptr ? split_count(*found) : 1;
    if (splits == 1) continue;
    const MatMul whole = *found;
    const int rank = whole.output.rank();
    Shape shape = whole.output.shape;
    shape.insert(shape.begin(), splits);
    const View partial = rewriter.program().allocate(DataType::Float32, shape);
    rewriter.insert_before(step, MatMul{split_into_batch(whole.left, rank - 1, splits),
                                        split_into_batch(whole.right, rank - 2, splits), partial});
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
