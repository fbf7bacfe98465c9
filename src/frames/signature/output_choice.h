#pragma once

#include <vector>

#include "frames/signature/signature.h"
#include "graph/graph.h"

namespace impasto {

/// Sets `output`, `selected_channels` and `output_kind` of `signature`. `outputs` must have the shapes that
/// result from an input of the size rule's base size.
void choose_output(const Graph& graph, std::vector<TensorInfo> outputs, const FrameOptions& options,
                   ModelSignature& signature);

}  // namespace impasto
