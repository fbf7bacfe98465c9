// Matches the norms that exporters decompose into means, differences and square roots.
#pragma once

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Returns the axes of a `Reduce...` node, in ascending order.
std::vector<int> reduced_axes(const Call& reduction);

/// Returns `x`, if the input of this `ReduceMean` is `(x - mean(x))^2` with both means over the same axes.
std::optional<Value> input_of_variance(const Call& mean);

/// Lowers a `Div` or a `Mul` to a layer norm, if it computes `(x - mean(x)) / sqrt(variance(x) + epsilon)` or
/// the RMS norm `x / sqrt(mean(x^2) + epsilon)`, along one axis.
std::optional<Value> decomposed_layer_norm(const Call& call);

}  // namespace impasto::lowering
