#pragma once

#include <vector>

#include "frames/signature/signature.h"
#include "graph/graph.h"

namespace impasto {

/// Sets the output of `signature`, its shown channels and their meaning. `outputs` have the shapes that the
/// anchor of its sizing gives them.
void choose_output(const Graph& graph, std::vector<TensorInfo> outputs, const FrameOptions& options,
                   ModelSignature& signature);

}  // namespace impasto
