// Convolutions as models state them. Weights are [groups, outputs per group, rows, columns, inputs per
// group].
#pragma once

#include "graph/program_builder.h"

namespace impasto {

/// The weights are constant, unless the builder is for training. `bias` may be empty.
Value slide_over(const Value& image, const Value& weights, const ConvParams& params,
                 const std::vector<float>& bias = {});

/// See `ConvBackwardWeights`. `params` is not transposed.
Value correlate(const Value& image, const Value& gradient, const ConvParams& params, std::int64_t groups);

}  // namespace impasto
