#pragma once

#include "backends/cpu/box.h"

namespace impasto::cpu {

/// Multiplies matrices of any strides, which are the last two axes of boxes. The right one is packed a panel
/// of columns at a time.
class PanelProduct {
 public:
  /// Enough rows to repay packing a panel.
  static constexpr Index kRows = 96;

  PanelProduct(const Routines& simd, Index most_rows, Index depth)
      : simd_(simd), most_rows_(most_rows), depth_(depth) {}

  static Index panel_width(const Routines& simd) { return Index{simd.panel_vectors} * simd.lanes; }
  Index workspace_floats() const;

  void multiply(const Box& left, const Box& right, const Box& output, Index rows, Index columns,
                float* workspace) const;

 private:
  static constexpr Index kDepth = 256;  ///< Of a packed panel.

  void multiply_panel(const Box& left, const Box& right, const Box& output, int rows, int columns,
                      float* workspace) const;

  const Routines& simd_;
  Index most_rows_;
  Index depth_;
};

}  // namespace impasto::cpu
