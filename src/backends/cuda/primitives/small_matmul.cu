#include "backends/gpu/small_matmul.h"

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kQuad = 4;

struct Arguments {
  IndexSpace items;
  StridedRef output;
  StridedRef left;
  StridedRef right;
  std::int64_t left_step;  ///< The operands' strides along K.
  std::int64_t right_step;
  int gemm_k;
  OverflowFlag overflow;
};

/// A thread computes `Width` results, and loads `Depth` terms along K at once. One of the two is 1.
template <class Left, class Right, int Width, int Depth>
__global__ void __launch_bounds__(kBlockSize) multiply_small(const __grid_constant__ Arguments matmul) {
  std::int64_t item = begin_item();
  if (item >= matmul.items.count) return;
  const auto* left = reinterpret_cast<const Left*>(matmul.left.data);
  const auto* right = reinterpret_cast<const Right*>(matmul.right.data);
  std::int64_t target = 0;
#pragma unroll 1
  for (int axis = matmul.items.rank - 1, width = Width; axis >= 0; --axis, width = 1) {
    const std::int64_t at = matmul.items.extents[axis].divmod(item) * width;
    target += at * matmul.output.strides[axis];
    left += at * matmul.left.strides[axis];
    right += at * matmul.right.strides[axis];
  }
  float sums[Width] = {};
#pragma unroll 8
  for (int k = 0; k < matmul.gemm_k; k += Depth) {
    float factors[Depth];
    float others[Width * Depth];
    load_vector<Depth>(left + k * matmul.left_step, factors);
    load_vector<Width * Depth>(right + k * matmul.right_step, others);
#pragma unroll
    for (int i = 0; i < Width * Depth; ++i) sums[i % Width] += factors[i % Depth] * others[i];
  }
  store_floats<Width>(matmul.output.data, matmul.output.type, target, sums);
  matmul.overflow.watch(matmul.output.type, sums);
}

class SmallMatMulKernel final : public CudaKernel {
 public:
  explicit SmallMatMulKernel(SmallMatMul matmul) : matmul_(std::move(matmul)) {}

  std::string name() const override { return "small gemm"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const std::int64_t right_step = matmul_.right_rows.strides.back();
    const bool is_wide = matmul_.shares_left() && has_vectors(matmul_.output, kQuad) &&
                         has_vectors(matmul_.right, kQuad) && right_step % kQuad == 0;
    const bool is_deep = has_vectors(matmul_.left_rows, kQuad) && has_vectors(matmul_.right_rows, kQuad);
    Shape items = matmul_.output.shape;
    items.back() /= is_wide ? kQuad : 1;
    const Arguments arguments{IndexSpace(items),
                              {dispatch, matmul_.output},
                              {dispatch, matmul_.left},
                              {dispatch, matmul_.right},
                              matmul_.left_rows.strides.back(),
                              right_step,
                              static_cast<int>(matmul_.left_rows.shape.back()),
                              OverflowFlag(dispatch)};
    const auto with_type = [](const View& view, auto use) {
      view.type == DataType::Float16 ? use(__half{}) : use(float{});
    };
    with_type(matmul_.left, [&](auto left) {
      with_type(matmul_.right, [&](auto right) {
        using Left = decltype(left);
        using Right = decltype(right);
        launch_kernel(is_wide   ? multiply_small<Left, Right, kQuad, 1>
                      : is_deep ? multiply_small<Left, Right, 1, kQuad>
                                : multiply_small<Left, Right, 1, 1>,
                      one_thread_each(arguments.items.count),
                      for_cached_loads(stream, arguments.items.count * arguments.gemm_k / kVectorWidth),
                      arguments);
      });
    });
  }

 private:
  SmallMatMul matmul_;
};

}  // namespace

std::unique_ptr<Kernel> make_small_matmul(const MatMul& matmul) {
  std::optional<SmallMatMul> small = SmallMatMul::of(matmul);
  return small ? std::make_unique<SmallMatMulKernel>(std::move(*small)) : nullptr;
}

}  // namespace impasto::cuda
