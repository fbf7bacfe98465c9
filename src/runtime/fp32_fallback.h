#pragma once

#include "graph/graph.h"
#include "passes/precision.h"

namespace impasto {

/// Returns the `Dispatch::tag` of the steps that come from the node with this label.
std::uint32_t overflow_tag(std::string_view node);

/// Finds the layers (convolutions and matrix multiplications) that need fp32, one fp16 overflow at a time.
/// Only a frame's first overflow is informative, since infinities propagate from it. So if a range of fp32
/// layers proves too short, the next range is twice as long.
class Fp32Fallback {
 public:
  /// Promotes to fp32 a range of nodes that includes the node with `tag` and ends before a later layer.
  /// Returns false if the whole model should run in fp32 instead.
  bool promote_to_fp32(const Graph& graph, std::uint32_t tag);

  const Fp32Nodes& nodes() const { return nodes_; }

 private:
  Fp32Nodes nodes_;
  int layer_count_ = 0;  ///< The number of layers in `nodes_`.
  int rounds_ = 0;
  int range_layers_ = 0;   ///< The number of layers in the last promoted range.
  std::size_t begin_ = 0;  ///< The last promoted range is the nodes `[begin_, end_)`.
  std::size_t end_ = 0;
};

}  // namespace impasto
