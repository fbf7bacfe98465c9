// Batched GEMM of two computed matrices. A GEMM with constant weights is a convolution instead.
#include <utility>

#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_gemm.h"

namespace impasto::cpu {
namespace {

class MatMulKernel final : public CpuKernel {
 public:
  MatMulKernel(const MatMul& matmul, const Setup& setup)
      : CpuKernel(setup, "matmul"),
        left_(with_rank(matmul.left, 3)),
        right_(with_rank(matmul.right, 3)),
        output_(with_rank(matmul.output, 3)),
        blocks_(output_.shape, kTaskMultiplyAdds / std::max<Index>(left_.shape.back(), kLineFloats),
                {1, PanelGemm::kRows, PanelGemm::panel_width(simd())}),
        gemm_(simd(), blocks_.max_extents()[1], left_.shape.back()) {
    // Blocks partition the output, so an operand must not move with a block along its K axis.
    left_k_stride_ = std::exchange(left_.strides.back(), 0);
    right_k_stride_ = std::exchange(*(right_.strides.end() - 2), 0);
    reserve_workspace(gemm_.workspace_floats());
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [matrices, rows, columns] = block.extents;
      Box left = block.box(dispatch, left_);
      Box right = block.box(dispatch, right_);
      left.strides[2] = left_k_stride_;
      right.strides[1] = right_k_stride_;
      const Box output = block.box(dispatch, output_);
      for (Index matrix = 0; matrix < matrices; ++matrix) {
        gemm_.multiply(left.from(matrix, 0, 0), right.from(matrix, 0, 0), output.from(matrix, 0, 0), rows,
                       columns, workspace);
      }
    });
  }

 private:
  static constexpr Index kTaskMultiplyAdds = 1 << 21;

  View left_;
  View right_;
  View output_;
  Index left_k_stride_ = 0;
  Index right_k_stride_ = 0;
  Blocks blocks_;
  PanelGemm gemm_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const MatMul& matmul, const Setup& setup) {
  return std::make_unique<MatMulKernel>(matmul, setup);
}

}  // namespace impasto::cpu
