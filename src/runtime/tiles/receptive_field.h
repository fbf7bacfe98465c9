#pragma once

#include "graph/program.h"

namespace impasto::tiles {

/// The receptive field: the part of an input that the middle of an output depends on.
struct ReceptiveField {
  Shape extents;  ///< The field's size along each of the input's axes.
  /// Whether the output also depends on statistics of the whole image.
  bool has_statistics = false;
};

/// Returns the receptive field of `middle` in the input with index `input`. `middle` is a small view of an
/// output of the lowered program.
ReceptiveField receptive_field_of(Program lowered, int input, const View& middle);

}  // namespace impasto::tiles
