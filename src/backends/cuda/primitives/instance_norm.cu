#include "backends/cuda/primitives/instance_norm.h"

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kPartialsAtOnce = 8;

struct MergeArguments {
  const Moments* moments;
  int partials;
  NormRef norm;
};

/// Merges the partial moments, with one block for each channel of each image. They are shifted to a common
/// pivot in double precision.
__global__ void __launch_bounds__(kBlockSize) merge_moments(const __grid_constant__ MergeArguments merge) {
  launch_dependents();
  const Moments* moments = merge.moments + std::int64_t{blockIdx.x} * merge.partials;
  const int channel = blockIdx.x % merge.norm.channels;
  merge.norm.prefetch_affine(channel);
  await_inputs();
  const NormRef::Affine wanted = merge.norm.affine(channel);
  const double pivot = moments[0].pivot;
  double count = 0;
  double sum = 0;
  double sum_of_squares = 0;
#pragma unroll 1
  for (int first = threadIdx.x; first < merge.partials; first += kPartialsAtOnce * blockDim.x) {
    Moments loaded[kPartialsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kPartialsAtOnce; ++i) {
      if (first + i * blockDim.x < merge.partials) loaded[i] = moments[first + i * blockDim.x];
    }
#pragma unroll
    for (const Moments& part : loaded) {
      const double moved = part.count > 0 ? part.pivot - pivot : 0;
      count += part.count;
      sum += part.sum + part.count * moved;
      sum_of_squares += part.sum_of_squares + moved * (2 * part.sum + part.count * moved);
    }
  }
  double parts[8] = {count, sum, sum_of_squares};
  const double scattered = block_sum(parts);
  if (threadIdx.x >= kWarpSize) return;
  const double inverse_count = 1 / broadcast_total(scattered, 0);
  const double mean = broadcast_total(scattered, 1) * inverse_count;
  const double variance = broadcast_total(scattered, 2) * inverse_count - mean * mean;
  if (threadIdx.x == 0)
    merge.norm.store(blockIdx.x, wanted, static_cast<float>(pivot + mean), static_cast<float>(variance));
}

struct GatherArguments {
  ImageRef input;
  Divisor channels;
  Divisor partials;
  Divisor columns;
  std::int64_t pixels;
  std::int64_t threads;
  Moments* moments;
};

__global__ void __launch_bounds__(kBlockSize) gather_moments(const __grid_constant__ GatherArguments gather) {
  std::int64_t image = begin_item();
  if (image >= gather.threads) return;
  const std::int64_t channel = gather.channels.divmod(image);
  const std::int64_t partial = gather.partials.divmod(image);
  Moments moments{};
  with_float_type(gather.input.type, [&](auto zero) {
    const auto load = [&](std::int64_t row) {
      const std::int64_t column = gather.columns.divmod(row);
      return load_as<float, decltype(zero)>(gather.input.data,
                                            gather.input.offset(image, row, column, channel));
    };
    moments.pivot = load(partial);
#pragma unroll 8
    for (std::int64_t pixel = partial; pixel < gather.pixels; pixel += gather.partials.value) {
      const float deviation = load(pixel) - moments.pivot;
      moments.count += 1;
      moments.sum += deviation;
      moments.sum_of_squares += deviation * deviation;
    }
  });
  gather.moments[(image * gather.channels.value + channel) * gather.partials.value + partial] = moments;
}

class InstanceNormStatsKernel final : public CudaKernel {
 public:
  explicit InstanceNormStatsKernel(const InstanceNormStats& norm) : norm_(norm) {
    constexpr std::int64_t kThreadsWanted = 1 << 18;
    constexpr std::int64_t kMinPixels = 16;
    partials_ = std::max<std::int64_t>(
        1, std::min(kThreadsWanted / norm.factors.scale.count(), pixels() / kMinPixels));
  }

  std::string name() const override { return "moments"; }
  std::size_t scratch_bytes() const override { return threads() * sizeof(Moments); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Shape& shape = norm_.input.shape;
    auto* moments = reinterpret_cast<Moments*>(dispatch.scratch.address());
    const GatherArguments arguments{{dispatch, norm_.input},
                                    Divisor(shape[Channel]),
                                    Divisor(partials_),
                                    Divisor(shape[Column]),
                                    pixels(),
                                    threads(),
                                    moments};
    launch_kernel(gather_moments, one_thread_each(threads()), stream, arguments);
    launch_moment_merge(moments, static_cast<int>(partials_), {dispatch, norm_.factors}, stream);
  }

 private:
  std::int64_t pixels() const { return norm_.input.shape[Row] * norm_.input.shape[Column]; }
  std::int64_t threads() const { return norm_.factors.scale.count() * partials_; }

  InstanceNormStats norm_;
  std::int64_t partials_ = 1;
};

}  // namespace

void launch_moment_merge(const Moments* moments, int partials, const NormRef& norm, const Stream& stream) {
  const int threads = std::min(round_up(divide_up(partials, 4), kWarpSize), kBlockSize);
  launch_kernel(merge_moments, {dim3(norm.images * norm.channels), threads}, stream,
                MergeArguments{moments, partials, norm});
}

std::unique_ptr<Kernel> make_kernel(const InstanceNormStats& norm) {
  return std::make_unique<InstanceNormStatsKernel>(norm);
}

}  // namespace impasto::cuda
