#include "backends/cuda/primitives/instance_norm.h"

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kPartialsAtOnce = 8;
constexpr int kQuad = 4;

struct MergeArguments {
  const Moments* moments;
  int partials;  ///< The number of partial moments in a whole group.
  NormRef norm;
};

/// Merges the partial moments, with one block for each group of each image. They are shifted to a common
/// pivot in double precision.
__global__ void __launch_bounds__(kBlockSize) merge_moments(const __grid_constant__ MergeArguments merge) {
  launch_dependents();
  const Moments* moments = merge.moments + std::int64_t{blockIdx.x} * merge.partials;
  const int first_plane = blockIdx.x * merge.norm.group_size;
  const int channel = first_plane % merge.norm.channels + min(lane(), merge.norm.group_size - 1);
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
#pragma unroll 1
  for (int member = lane(); member < merge.norm.group_size; member += kWarpSize) {
    merge.norm.store(first_plane + member,
                     member < kWarpSize ? wanted : merge.norm.affine(channel - lane() + member),
                     static_cast<float>(pivot + mean), static_cast<float>(variance));
  }
}

struct GatherArguments {
  ImageRef input;
  Divisor vectors;
  Divisor partials;
  Divisor columns;
  std::int64_t pixels;
  std::int64_t threads;
  Moments* moments;
};

/// A thread takes `Width` channels of every `partials`th pixel.
template <int Width>
__global__ void __launch_bounds__(kBlockSize) gather_moments(const __grid_constant__ GatherArguments gather) {
  constexpr int kInFlight = 8;
  std::int64_t image = begin_item();
  if (image >= gather.threads) return;
  const std::int64_t vector = gather.vectors.divmod(image);
  const std::int64_t partial = gather.partials.divmod(image);
  Moments moments[Width] = {};
  with_float_type(gather.input.type, [&](auto zero) {
#pragma unroll 1
    for (std::int64_t first = partial; first < gather.pixels; first += kInFlight * gather.partials.value) {
      float values[kInFlight][Width];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        std::int64_t row = std::min(first + i * gather.partials.value, gather.pixels - 1);
        const std::int64_t column = gather.columns.divmod(row);
        load_vector<Width>(reinterpret_cast<const decltype(zero)*>(gather.input.data) +
                               gather.input.offset(image, row, column, vector * Width),
                           values[i]);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * gather.partials.value >= gather.pixels) break;
#pragma unroll
        for (int channel = 0; channel < Width; ++channel) {
          Moments& own = moments[channel];
          if (i == 0 && first == partial) own.pivot = values[0][channel];
          const float deviation = values[i][channel] - own.pivot;
          own.count += 1;
          own.sum += deviation;
          own.sum_of_squares += deviation * deviation;
        }
      }
    }
  });
  const std::int64_t plane = (image * gather.vectors.value + vector) * Width;
#pragma unroll
  for (int i = 0; i < Width; ++i) gather.moments[(plane + i) * gather.partials.value + partial] = moments[i];
}

class InstanceNormStatsKernel final : public CudaKernel {
 public:
  explicit InstanceNormStatsKernel(const InstanceNormStats& norm)
      : norm_(norm), width_(has_vectors(norm.input, kQuad) ? kQuad : 1) {
    constexpr std::int64_t kMomentsWanted = 1 << 18;
    constexpr std::int64_t kMinPixels = 16;
    partials_ = std::max<std::int64_t>(
        1, std::min(kMomentsWanted / norm.factors.scale.count(), pixels() / kMinPixels));
  }

  std::string name() const override { return "moments"; }
  std::size_t scratch_bytes() const override { return threads() * width_ * sizeof(Moments); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Shape& shape = norm_.input.shape;
    auto* moments = reinterpret_cast<Moments*>(dispatch.scratch.address());
    const GatherArguments arguments{{dispatch, norm_.input},
                                    Divisor(shape[Channel] / width_),
                                    Divisor(partials_),
                                    Divisor(shape[Column]),
                                    pixels(),
                                    threads(),
                                    moments};
    launch_kernel(width_ > 1 ? gather_moments<kQuad> : gather_moments<1>, one_thread_each(threads()), stream,
                  arguments);
    launch_moment_merge(moments, static_cast<int>(partials_), {dispatch, norm_.factors}, stream);
  }

 private:
  std::int64_t pixels() const { return norm_.input.shape[Row] * norm_.input.shape[Column]; }
  std::int64_t threads() const { return norm_.factors.scale.count() / width_ * partials_; }

  InstanceNormStats norm_;
  int width_;
  std::int64_t partials_ = 1;
};

}  // namespace

void launch_moment_merge(const Moments* moments, int partials, const NormRef& norm, const Stream& stream) {
  const int threads = std::min(round_up(divide_up(partials * norm.group_size, 4), kWarpSize), kBlockSize);
  launch_kernel(merge_moments, {dim3(norm.images * norm.channels / norm.group_size), threads}, stream,
                MergeArguments{moments, partials * norm.group_size, norm});
}

std::unique_ptr<Kernel> make_kernel(const InstanceNormStats& norm) {
  return std::make_unique<InstanceNormStatsKernel>(norm);
}

}  // namespace impasto::cuda
