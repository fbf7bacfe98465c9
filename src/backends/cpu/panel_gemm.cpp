#include "backends/cpu/panel_gemm.h"

namespace impasto::cpu {

// The workspace holds a packed panel, its accumulators, and a K block of the left matrix.
Index PanelGemm::workspace_floats() const {
  return (std::min(k_size_, kMaxKBlock) + max_rows_) * panel_width(simd_) +
         max_rows_ * std::min(k_size_, kMaxKBlock);
}

void PanelGemm::multiply(const Box& left, const Box& right, const Box& output, Index rows, Index columns,
                         float* workspace) const {
  const Index panel = panel_width(simd_);
  for (Index column = 0; column < columns; column += panel) {
    multiply_panel(left, right.from(0, 0, column), output.from(0, 0, column), static_cast<int>(rows),
                   static_cast<int>(std::min(panel, columns - column)), workspace);
  }
}

void PanelGemm::multiply_panel(const Box& left, const Box& right, const Box& output, int rows, int columns,
                               float* workspace) const {
  const Index panel = panel_width(simd_);
  float* acc_buffer = workspace + std::min(k_size_, kMaxKBlock) * panel;
  float* staged = acc_buffer + max_rows_ * panel;
  const Box packed = Box::of(workspace, {0, round_up(columns, simd_.lanes), 1});
  const Box acc = output.has_rows() ? output : Box::of(acc_buffer, {0, panel, 1});
  for (Index first = 0; first < k_size_; first += kMaxKBlock) {
    const InputRun run{0, std::min(kMaxKBlock, k_size_ - first)};
    const Box inputs = left.has_rows() ? left.from(0, 0, first) : Box::of(staged, {0, run.length, 1});
    copy_2d(simd_, right.from(0, first, 0), packed, run.length, columns);
    if (!left.has_rows()) copy_2d(simd_, left.from(0, 0, first), inputs, rows, run.length);
    simd_.gemm[0]({inputs.patch(), {&run, 1}, packed.data, {acc.patch(), 1, rows, columns}, first > 0});
  }
  if (!output.has_rows()) copy_2d(simd_, acc, output, rows, columns);
}

}  // namespace impasto::cpu
