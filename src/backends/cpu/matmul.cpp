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

/// A batch of matrix-vector products, as when each pixel has its own filter. It reads the matrices in place,
/// since packing them would cost more than the products.
class GemvKernel final : public CpuKernel {
 public:
  /// `views` are the results [..., 1, M], the vectors [..., 1, K] and the matrices [..., M, K].
  GemvKernel(const std::vector<View>& views, const Setup& setup)
      : CpuKernel(setup, "GEMV"),
        results_(without_axis(views[0], 2)),
        vectors_(without_axis(views[1], 2)),
        matrices_(without_axis(views[2], 1)),
        k_size_(vectors_.shape.back()),
        k_stride_(std::exchange(vectors_.strides.back(), 0)),
        // The vectors may be planar along either batch axis, so a block spans a cache line of each.
        blocks_(results_.shape, 4 * kTaskElements / k_size_, {kLineFloats, kLineFloats, 4}) {
    const auto [outer, inner, rows] = blocks_.max_extents();
    staged_vectors_ = reserve_workspace(outer * inner * k_size_);
    staged_results_ = reserve_workspace(outer * inner * rows);
  }

  static bool suits(const MatMul& matmul) {
    constexpr Index kMaxK = 1024;  // A block's vectors then fit the cache.
    return matmul.output.shape.back() == 1 && matmul.left.shape.back() <= kMaxK &&
           matmul.left.type == DataType::Float32 && matmul.left.strides.back() == 1;
  }

  std::int64_t work_items() const override { return blocks_.count(); }

  void run(const Dispatch& dispatch) const override {
    for_each(dispatch, [&](Index item, float* workspace) {
      const Block block = blocks_[item];
      const auto [outer, inner, rows] = block.extents;
      const Box vectors = Box::of(workspace + staged_vectors_, {inner * k_size_, k_size_, 1});
      const Box results = Box::of(workspace + staged_results_, {inner * rows, rows, 1});
      const Box matrices = block.box(dispatch, matrices_);
      Box source = block.box(dispatch, vectors_);
      source.strides[2] = k_stride_;
      copy_box(simd(), source, vectors, {outer, inner, k_size_});
      for (Index i = 0; i < outer; ++i) {
        for (Index j = 0; j < inner; ++j) {
          simd().dot_rows({matrices.patch().at(i, j), matrices.strides[2]}, vectors.patch().at(i, j), rows,
                          k_size_, results.patch().at(i, j));
        }
      }
      copy_box(simd(), results, block.box(dispatch, results_), block.extents);
    });
  }

 private:
  /// Removes the axis that is `from_end` places from the end. The result has two batch axes or more.
  static View without_axis(const View& matrices, int from_end) {
    View view = with_rank(matrices, 4);
    view.shape.erase(view.shape.end() - from_end);
    view.strides.erase(view.strides.end() - from_end);
    return view;
  }

  View results_;
  View vectors_;
  View matrices_;
  Index k_size_;
  Index k_stride_;  ///< The vectors' stride along K, which must not move with a block's rows.
  Blocks blocks_;
  // These members are offsets in a workspace.
  Index staged_vectors_ = 0;
  Index staged_results_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> compile(const MatMul& matmul, const Setup& setup) {
  const MatMul mirrored{transposed(matmul.right), transposed(matmul.left), transposed(matmul.output)};
  for (const MatMul& form : {matmul, mirrored}) {
    if (!GemvKernel::suits(form)) continue;
    return std::make_unique<GemvKernel>(
        merge_leading_axes({transposed(form.output), transposed(form.right), form.left}, 2), setup);
  }
  return std::make_unique<MatMulKernel>(matmul, setup);
}

}  // namespace impasto::cpu
