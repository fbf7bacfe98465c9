#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/internals.h"

namespace impasto::tiles {

/// A value of a model's graph that a subgraph may take as an input.
struct SubgraphInput {
  TensorInfo declared;
  InputSpec spec;
};

struct LoweredSubgraph {
  Program program;
  /// For each of the subgraph's inputs, its index in the `given` values.
  std::vector<std::size_t> input_indices;
};

/// Lowers the nodes between `given` and `outputs`, with the second model's weights if there is one. The
/// program takes only the given values that it needs. If two have the same name, the later one is used.
LoweredSubgraph lower_subgraph(const Model& model, std::span<const SubgraphInput> given,
                               const std::vector<TensorInfo>& outputs, int planar_channel_limit);

/// Returns the results of nodes before `first` that the nodes `[first, end)` read and that depend on the
/// graph's inputs.
std::vector<std::string> values_read_from_earlier(const Graph& graph, std::size_t first, std::size_t end);

}  // namespace impasto::tiles
