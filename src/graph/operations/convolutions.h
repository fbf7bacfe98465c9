// Convolutions with the geometry that models state, and their weight gradients. Weights are [groups, outputs
// per group, rows, columns, inputs per group].
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// Emits an ordinary or a transposed convolution. The weights are packed in each run if they are not
/// constant, or if the builder is for training. `bias` may be empty.
Value conv_forward(const Value& image, const Value& weights, const ConvParams& params,
                   const std::vector<float>& bias = {});

/// Computes the weight gradient that `ConvBackwardWeights` defines. `params` must not be transposed.
Value conv_backward_weights(const Value& image, const Value& gradient, const ConvParams& params,
                            std::int64_t groups);

}  // namespace impasto
