// Products of two matrices that both change. One with constant weights is a convolution.
#include <utility>

#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_product.h"

namespace impasto::cpu {
namespace {

class MatMulKernel final : public CpuKernel {
 public:
  MatMulKernel(const MatMul& product, const Setup& setup)
      : CpuKernel(setup, "matmul"),
        left_(with_rank(product.left, 3)),
        right_(with_rank(product.right, 3)),
        output_(with_rank(product.output, 3)),
        blocks_(output_.shape, kTaskProducts / std::max<Index>(left_.shape.back(), kLineFloats),
                {1, PanelProduct::kRows, PanelProduct::panel_width(simd())}),
        product_(simd(), blocks_.largest()[1], left_.shape.back()) {
    // Blocks are of the output. A factor does not move along the axis that stands for its depth.
    left_depth_stride_ = std::exchange(left_.strides.back(), 0);
    right_depth_stride_ = std::exchange(*(right_.strides.end() - 2), 0);
    reserve_workspace(product_.workspace_floats());
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [matrices, rows, columns] = block.extents;
      Box left = block.box(dispatch, left_);
      Box right = block.box(dispatch, right_);
      left.strides[2] = left_depth_stride_;
      right.strides[1] = right_depth_stride_;
      const Box output = block.box(dispatch, output_);
      for (Index matrix = 0; matrix < matrices; ++matrix) {
        product_.multiply(left.from(matrix, 0, 0), right.from(matrix, 0, 0), output.from(matrix, 0, 0), rows,
                          columns, workspace);
      }
    });
  }

 private:
  static constexpr Index kTaskProducts = 1 << 21;

  View left_;
  View right_;
  View output_;
  Index left_depth_stride_ = 0;
  Index right_depth_stride_ = 0;
  Blocks blocks_;
  PanelProduct product_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const MatMul& product, const Setup& setup) {
  return std::make_unique<MatMulKernel>(product, setup);
}

}  // namespace impasto::cpu
