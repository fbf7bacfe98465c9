// Recognises the norms that exporters spell out with means, differences and roots.
#pragma once

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// Those of a `Reduce...` node, in ascending order.
std::vector<int> reduced_axes(const Call& reduction);

/// `x`, if the input of this `ReduceMean` is `(x - mean(x))^2` with both means over the same axes.
std::optional<Value> input_of_variance(const Call& mean);

/// The result of a `Div`, if it is `(x - mean(x)) / sqrt(variance(x) + epsilon)` along one axis.
std::optional<Value> spelled_layer_norm(const Call& division);

}  // namespace impasto::lowering
