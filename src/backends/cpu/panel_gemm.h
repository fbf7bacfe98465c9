#pragma once

#include "backends/cpu/box.h"

namespace impasto::cpu {

/// A GEMM on matrices of any strides, which are the last two axes of boxes. It packs the right matrix one
/// panel of columns at a time.
class PanelGemm {
 public:
  /// The number of rows that amortises packing a panel.
  static constexpr Index kRows = 96;

  PanelGemm(const Microkernels& simd, Index max_rows, Index k_size)
      : simd_(simd), max_rows_(max_rows), k_size_(k_size) {}

  static Index panel_width(const Microkernels& simd) { return Index{simd.panel_vectors} * simd.lanes; }
  Index workspace_floats() const;

  void multiply(const Box& left, const Box& right, const Box& output, Index rows, Index columns,
                float* workspace) const;

 private:
  static constexpr Index kMaxKBlock = 256;  ///< The maximum K of a packed panel.

  void multiply_panel(const Box& left, const Box& right, const Box& output, int rows, int columns,
                      float* workspace) const;

  const Microkernels& simd_;
  Index max_rows_;
  Index k_size_;
};

}  // namespace impasto::cpu
