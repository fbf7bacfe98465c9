#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "graph/convolution.h"

namespace impasto {

/// The epilogue that most layers have: a residual, a leaky ReLU or PReLU, a clamp, and another residual, each
/// of which is optional. A GPU kernel can run it without interpreting bytecode. The members stand in the
/// order in which they apply. An operand is an index into `Convolution::operands`, or -1 for none.
struct SimpleEpilogue {
  int residual_before = -1;
  int slope_operand = -1;  ///< The operand with a negative slope for each channel, which replaces `slope`.
  float slope = 1;
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
  int residual_after = -1;

  constexpr bool has_slope() const { return slope_operand >= 0 || slope != 1; }
  constexpr bool has_residual() const { return residual_before >= 0 || residual_after >= 0; }
};

/// Returns nullopt unless the convolution's epilogue has the form of a `SimpleEpilogue`. `is_residual` tells
/// which operands the back end can load as residuals.
std::optional<SimpleEpilogue> match_simple_epilogue(const Convolution& conv,
                                                    const std::function<bool(const Upsampled&)>& is_residual);

}  // namespace impasto
