#pragma once

#include <limits>
#include <optional>

#include "graph/convolution.h"

namespace impasto::cuda {

/// The epilogues that most layers have, which run on pairs of halves with no interpreter.
/// The members stand in the order in which they apply; operands are indices, or -1.
struct SimpleEpilogue {
  int residual_before = -1;
  int slope_operand = -1;  ///< One negative slope for each channel, in the place of `slope`.
  float slope = 1;
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
  int residual_after = -1;

  constexpr bool has_slope() const { return slope_operand >= 0 || slope != 1; }
  constexpr bool has_residual() const { return residual_before >= 0 || residual_after >= 0; }
};

/// Empty unless the formula has that form, and the output and residuals can be moved in vectors of `run`
/// channels.
std::optional<SimpleEpilogue> as_simple_epilogue(const Convolution& conv, int run);

/// Tells whether the epilogue loses no more than a few roundings when it is interpreted on pairs of halves,
/// and whether its operands and output suit that: see device/half_chain.cuh.
bool runs_in_halves(const Convolution& conv, int run);

}  // namespace impasto::cuda
