// Convolutions as models state them. Weights are [groups, outputs per group, rows, columns, inputs per
// group].
#pragma once

#include "graph/builder.h"

namespace impasto {

/// The weights are constant, unless the builder is for training. `bias` may be empty.
Value slide_over(const Value& image, const Value& weights, const Sliding& sliding,
                 const std::vector<float>& bias = {});

/// See `Correlation`. `sliding` is not transposed.
Value correlate(const Value& image, const Value& gradient, const Sliding& sliding, std::int64_t groups);

}  // namespace impasto
