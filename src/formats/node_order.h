#pragma once

#include <span>
#include <string>

#include "graph/graph.h"

namespace impasto {

/// Puts each node after those that it reads, and otherwise keeps their order. Refuses cycles, and values that
/// are defined twice or never. `opaque` names the constants that the graph could not hold.
void sort_nodes(Graph& graph, std::span<const std::string> opaque);

}  // namespace impasto
