#pragma once

#include "graph/graph.h"
#include "passes/precision.h"

namespace impasto {

/// The `Dispatch::tag` of the steps that stem from the node with this label.
std::uint32_t overflow_tag(std::string_view node);

/// Finds the layers of a model that need fp32, from one overflow to the next. Only a frame's first overflow
/// says anything, since infinities follow it. So a stretch of wide layers that proves too short is doubled.
class Widening {
 public:
  /// Takes in the node with this tag and those up to the next layer. False if all of the model had better be
  /// fp32.
  bool widen(const Graph& graph, std::uint32_t tag);

  const WideNodes& nodes() const { return nodes_; }

 private:
  WideNodes nodes_;
  int layers_ = 0;  ///< The convolutions and matrix products among those.
  int rounds_ = 0;
  int stretch_ = 0;        ///< The layers that the last round took in.
  std::size_t begin_ = 0;  ///< This and the end are the indices of its nodes.
  std::size_t end_ = 0;
};

}  // namespace impasto
