#pragma once

#include <string_view>

#include "graph/graph.h"

namespace impasto {

/// Returns whether a file that starts so holds weights without a graph: safetensors, or one of PyTorch's.
bool looks_like_weights(std::string_view start);

/// Tells the architecture and its sizes from the names and shapes of the tensors, and builds its graph.
Graph graph_from_weights(std::string_view file);

}  // namespace impasto
