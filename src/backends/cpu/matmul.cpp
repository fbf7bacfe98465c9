// Products of two matrices that both change. One with constant weights is a convolution.
#include <utility>

#include "backends/cpu/blocks.h"
#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

class MatMulKernel final : public CpuKernel {
 public:
  MatMulKernel(const MatMul& product, const Setup& setup)
      : CpuKernel(setup, "matmul"),
        left_(with_rank(product.left, 3)),
        right_(with_rank(product.right, 3)),
        output_(with_rank(product.output, 3)),
        depth_(left_.shape.back()),
        panel_(simd().panel_vectors * simd().lanes),
        blocks_(output_.shape, kTaskProducts / std::max<Index>(depth_, kLineFloats), {1, kRows, panel_}) {
    // Blocks are of the output. A factor does not move along the axis that stands for its depth.
    left_depth_stride_ = std::exchange(left_.strides.back(), 0);
    right_depth_stride_ = std::exchange(*(right_.strides.end() - 2), 0);
    packed_ = reserve_workspace(std::min(depth_, kDepth) * panel_);
    staged_ = reserve_workspace(std::min(depth_, kDepth) * blocks_.largest()[1]);
    sums_ = reserve_workspace(panel_ * blocks_.largest()[1]);
  }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, blocks_.count(), [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [matrices, rows, columns] = block.extents;
      Box left = block.box(dispatch, left_);
      Box right = block.box(dispatch, right_);
      left.strides[2] = left_depth_stride_;
      right.strides[1] = right_depth_stride_;
      const Box output = block.box(dispatch, output_);
      for (Index matrix = 0; matrix < matrices; ++matrix) {
        for (Index column = 0; column < columns; column += panel_) {
          multiply_panel(left.from(matrix, 0, 0), right.from(matrix, 0, column),
                         output.from(matrix, 0, column), static_cast<int>(rows),
                         static_cast<int>(std::min(panel_, columns - column)), workspace);
        }
      }
    });
  }

 private:
  static constexpr Index kRows = 96;    ///< Enough to repay packing a panel.
  static constexpr Index kDepth = 256;  ///< Of a packed panel.
  static constexpr Index kTaskProducts = 1 << 21;

  void multiply_panel(const Box& left, const Box& right, const Box& output, int rows, int columns,
                      float* workspace) const {
    const Box packed = Box::of(workspace + packed_, {0, round_up(columns, simd().lanes), 1});
    const Box sums = output.has_rows() ? output : Box::of(workspace + sums_, {0, panel_, 1});
    for (Index first = 0; first == 0 || first < depth_; first += kDepth) {
      const Run run{0, std::min(kDepth, depth_ - first)};
      const Box inputs =
          left.has_rows() ? left.from(0, 0, first) : Box::of(workspace + staged_, {0, run.length, 1});
      if (run.length > 0) {
        copy_sheet(simd(), right.from(0, first, 0), packed, run.length, columns);
        if (!left.has_rows()) copy_sheet(simd(), left.from(0, 0, first), inputs, rows, run.length);
      }
      simd().multiply[0](
          {inputs.patch(), {&run, 1}, packed.data, {sums.patch(), 1, rows, columns}, first > 0});
    }
    if (!output.has_rows()) copy_sheet(simd(), sums, output, rows, columns);
  }

  View left_;
  View right_;
  View output_;
  Index left_depth_stride_ = 0;
  Index right_depth_stride_ = 0;
  Index depth_;
  Index panel_;
  Blocks blocks_;
  // Offsets in a workspace.
  Index packed_ = 0;
  Index staged_ = 0;
  Index sums_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> compile(const MatMul& product, const Setup& setup) {
  return std::make_unique<MatMulKernel>(product, setup);
}

}  // namespace impasto::cpu
