#pragma once

#include <string>

#include "graph/graph.h"

namespace impasto {

/// Serialises a graph as ONNX. It must have no subgraphs, and its nodes must all be in ONNX's own domain and
/// of the graph's opset.
std::string write_onnx(const Graph& graph);

}  // namespace impasto
