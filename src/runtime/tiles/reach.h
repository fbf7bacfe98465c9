#pragma once

#include "graph/program.h"

namespace impasto::tiles {

/// What the middle of an output depends on in an input.
struct Reach {
  Shape extents;  ///< Along each of the input's axes.
  /// Whether statistics of a whole image come on top of that.
  bool has_statistics = false;
};

/// `middle` is a small view of an output of the lowered program.
Reach reach_of(Program lowered, int input, const View& middle);

}  // namespace impasto::tiles
