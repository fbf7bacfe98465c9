// What several fusions ask of steps that still have one instruction each.
#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// A step of one instruction in float32, which combines a storage with something else.
struct Combination {
  Op op = Op::Identity;
  View seen;  ///< Of the storage.
  std::optional<View> operand;
  double number = 0;  ///< If there is no operand.

  /// The number that the step multiplies by, if that is all it does.
  std::optional<double> factor() const {
    if (operand || (op != Op::Mul && op != Op::Div)) return std::nullopt;
    return op == Op::Mul ? number : 1 / number;
  }
};

std::optional<Combination> as_combination(const Elementwise& map, StorageId storage);

/// The terms whose squares a reduction adds up to `sums`, indexed as its input.
std::optional<View> squares_summed_into(const Rewriter& rewriter, const View& sums);

/// With the last two axes exchanged.
View transposed(View matrices);

}  // namespace impasto
