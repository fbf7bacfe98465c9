// Pattern matching that several fusion passes share, for steps that still have one instruction each.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// A float32 step of one binary instruction, which combines a given storage with a tensor or a number.
struct BinaryStep {
  Op op = Op::Identity;
  View seen;  ///< The step's view of the given storage.
  std::optional<View> operand;
  double number = 0;  ///< The other argument, if `operand` is empty.

  /// Returns the number that the step multiplies by, if that is all it does.
  std::optional<double> factor() const {
    if (operand || (op != Op::Mul && op != Op::Div)) return std::nullopt;
    return op == Op::Mul ? number : 1 / number;
  }
};

std::optional<BinaryStep> as_binary_step(const Elementwise& map, StorageId storage);

/// Returns the step that writes the view's storage, if it is the single instruction `op`.
const Elementwise* writer_of(const Rewriter& rewriter, const View& view, Op op);

/// Returns `x`, indexed as the reduction's input, if `sums` is a sum of `x * x`.
std::optional<View> squares_summed_into(const Rewriter& rewriter, const View& sums);

struct L2NormalizedRows {
  View rows;  ///< The rows before normalisation.
  float min_length = 0;
};

/// Matches `x / max(sqrt(sum(x * x)), min_length)` along the last axis, which is PyTorch's `normalize`.
std::optional<L2NormalizedRows> as_l2_normalized(const Rewriter& rewriter, const View& scaled);

}  // namespace impasto
