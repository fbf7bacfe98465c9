// At its highest level, ONNX Runtime's optimiser saves images and weights in the NCHWc layout, with channels
// in blocks of 8 or 16 to suit the processor that it ran on. The file does not state the block size.
#pragma once

#include "graph/graph.h"

namespace impasto {

/// Prepares a topologically sorted graph so that its blocked images can be lowered as plain ones. Nodes that
/// depend on the block size get the attribute `block_size`, if only one size fits the graph. The reshapes
/// that only expose the blocks, for a broadcast, become identities.
void resolve_nchwc(Graph& graph);

}  // namespace impasto
