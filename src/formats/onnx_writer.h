#pragma once

#include <string>

#include "graph/graph.h"

namespace impasto {

/// The ONNX file of a graph that has no subgraphs, and whose nodes are all ONNX's own and of its opset.
std::string write_onnx(const Graph& graph);

}  // namespace impasto
