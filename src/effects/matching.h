// Pairs the weights of two models of one shape: by their places, since each export numbers its values anew.
#pragma once

#include "graph/graph.h"

namespace impasto::effects {

/// The weights of `other`, under the names and in the types that `own` has for them.
NamedTensors matched_weights(const Graph& own, const Graph& other);

bool are_equal(const Tensor& a, const Tensor& b);
[[noreturn]] void refuse_shape(const std::string& cause);

}  // namespace impasto::effects
