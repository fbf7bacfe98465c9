#pragma once

#include <set>
#include <span>
#include <string>

#include "graph/graph.h"

namespace impasto {

/// Puts each node after those that it reads, and otherwise keeps their order. Refuses cycles, and values that
/// are defined twice or never. `opaque` names the constants that the graph could not hold.
void sort_nodes(Graph& graph, std::span<const std::string> opaque);

/// The names that `graph` reads but does not define.
std::set<std::string> free_names(const Graph& graph, std::span<const std::string> opaque);

}  // namespace impasto
