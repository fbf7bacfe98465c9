#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

struct Arguments {
  IndexSpace rows;
  StridedRef output;
  StridedRef input;
  std::int64_t length;
  std::int64_t output_step;
  std::int64_t input_step;
};

/// `Lanes` threads share a row. They read it three times, the last two from the cache.
template <int Lanes>
__global__ void __launch_bounds__(kBlockSize) softmax_rows(const __grid_constant__ Arguments softmax) {
  const std::int64_t row = begin_item() / Lanes;
  if (row >= softmax.rows.count) return;
  const std::int64_t source = offset_of(softmax.rows, row, softmax.input.strides);
  const std::int64_t target = offset_of(softmax.rows, row, softmax.output.strides);

  with_float_type(softmax.input.type, [&](auto zero) {
    const auto for_each = [&](auto use) {
#pragma unroll 16
      for (std::int64_t i = threadIdx.x % Lanes; i < softmax.length; i += Lanes) {
        use(i, load_as<float, decltype(zero)>(softmax.input.data, source + i * softmax.input_step));
      }
    };
    float row_max = -INFINITY;
    for_each([&](std::int64_t, float value) { row_max = fmaxf(row_max, value); });
    row_max = warp_reduce<Lanes>(row_max, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    for_each([&](std::int64_t, float value) { sum += __expf(value - row_max); });
    const float scale = 1 / warp_sum<Lanes>(sum);
    for_each([&](std::int64_t i, float value) {
      store_from_float(softmax.output.data, softmax.output.type, target + i * softmax.output_step,
                       __expf(value - row_max) * scale);
    });
  });
}

class SoftmaxKernel final : public CudaKernel {
 public:
  explicit SoftmaxKernel(const Softmax& softmax) : softmax_(softmax) {}

  std::string name() const override { return "softmax"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const int last = softmax_.input.rank() - 1;
    const std::vector<View> rows = leading_axes({softmax_.output, softmax_.input}, 1);
    const Arguments arguments{IndexSpace(rows[0].shape),     {dispatch, rows[0]},
                              {dispatch, rows[1]},           softmax_.input.shape[last],
                              softmax_.output.strides[last], softmax_.input.strides[last]};
    constexpr std::int64_t kEnoughRows = 1 << 13;
    const bool rows_are_neighbours = arguments.input_step != 1 && arguments.rows.count >= kEnoughRows;
    if (arguments.length < kWarpSize || rows_are_neighbours) {
      launch_kernel(softmax_rows<1>, one_thread_each(arguments.rows.count),
                    for_cached_loads(stream, softmax_.input.count() / kVectorWidth), arguments);
    } else {
      launch_kernel(softmax_rows<kWarpSize>, one_thread_each(arguments.rows.count * kWarpSize), stream,
                    arguments);
    }
  }

 private:
  Softmax softmax_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Softmax& softmax) {
  return std::make_unique<SoftmaxKernel>(softmax);
}

}  // namespace impasto::cuda
