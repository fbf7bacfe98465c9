#pragma once

#include <set>
#include <span>
#include <string>

#include "graph/graph.h"

namespace impasto {

/// Sorts the nodes topologically (Kahn's algorithm), and otherwise keeps their order. Throws for cycles, and
/// for values that are defined twice or never. `opaque` names the constants that the graph could not hold.
void sort_topologically(Graph& graph, std::span<const std::string> opaque);

/// Returns the names that `graph` reads but does not define.
std::set<std::string> free_names(const Graph& graph, std::span<const std::string> opaque);

}  // namespace impasto
