// Pairs the weights of two models of the same architecture. They are matched by their position in the graph,
// since each export numbers its values differently.
#pragma once

#include "graph/graph.h"

namespace impasto::effects {

/// Returns the weights of `other`, with the names and types that they have in `own`. Throws if the
/// architectures differ.
NamedTensors matched_weights(const Graph& own, const Graph& other);

bool are_equal(const Tensor& a, const Tensor& b);
[[noreturn]] void fail_for_mismatch(const std::string& cause);

}  // namespace impasto::effects
