#include "backends/cpu/panel_product.h"

namespace impasto::cpu {

// The workspace holds a packed panel, its sums, and the part of the left matrix that meets it.
Index PanelProduct::workspace_floats() const {
  return (std::min(depth_, kDepth) + most_rows_) * panel_width(simd_) + most_rows_ * std::min(depth_, kDepth);
}

void PanelProduct::multiply(const Box& left, const Box& right, const Box& output, Index rows, Index columns,
                            float* workspace) const {
  const Index panel = panel_width(simd_);
  for (Index column = 0; column < columns; column += panel) {
    multiply_panel(left, right.from(0, 0, column), output.from(0, 0, column), static_cast<int>(rows),
                   static_cast<int>(std::min(panel, columns - column)), workspace);
  }
}

void PanelProduct::multiply_panel(const Box& left, const Box& right, const Box& output, int rows, int columns,
                                  float* workspace) const {
  const Index panel = panel_width(simd_);
  float* spare_sums = workspace + std::min(depth_, kDepth) * panel;
  float* staged = spare_sums + most_rows_ * panel;
  const Box packed = Box::of(workspace, {0, round_up(columns, simd_.lanes), 1});
  const Box sums = output.has_rows() ? output : Box::of(spare_sums, {0, panel, 1});
  for (Index first = 0; first < depth_; first += kDepth) {
    const Run run{0, std::min(kDepth, depth_ - first)};
    const Box inputs = left.has_rows() ? left.from(0, 0, first) : Box::of(staged, {0, run.length, 1});
    copy_sheet(simd_, right.from(0, first, 0), packed, run.length, columns);
    if (!left.has_rows()) copy_sheet(simd_, left.from(0, 0, first), inputs, rows, run.length);
    simd_.multiply[0]({inputs.patch(), {&run, 1}, packed.data, {sums.patch(), 1, rows, columns}, first > 0});
  }
  if (!output.has_rows()) copy_sheet(simd_, sums, output, rows, columns);
}

}  // namespace impasto::cpu
