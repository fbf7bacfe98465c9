// Layer norm and RMS norm over the last axis, with up to a warp for each row.
#include <bit>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kHeldVectors = 3;

struct Arguments {
  BlockOrder blocks;
  IndexSpace rows;
  StridedRef output;
  StridedRef input;
  std::int64_t length;
  std::int64_t output_step;
  std::int64_t input_step;
  float inverse_length;  ///< One over the length of a row.
  int lanes;             ///< The number of lanes that share a row, a power of two.
  bool centers;
  bool keeps_mean;
  float epsilon;
  const float* gain;
  const float* bias;
  OverflowFlag overflow;
};

__device__ std::int64_t begin_row(const Arguments& norm) {
  begin_item();
  return (std::int64_t{norm.blocks.own()} * kBlockSize + threadIdx.x) >> (__ffs(norm.lanes) - 1);
}

__device__ float mean_over_lanes(const Arguments& norm, float sum) {
  for (int distance = norm.lanes / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  return sum * norm.inverse_length;
}

template <int Width>
__device__ void apply_parameters(const Arguments& norm, std::int64_t at, float (&values)[Width]) {
  float gains[Width];
  float biases[Width] = {};
  if (norm.gain != nullptr) load_vector<Width>(norm.gain + at, gains);
  if (norm.bias != nullptr) load_vector<Width>(norm.bias + at, biases);
#pragma unroll
  for (int i = 0; i < Width; ++i) values[i] = values[i] * (norm.gain != nullptr ? gains[i] : 1) + biases[i];
}

/// Reads each row three times, the last two from the cache. Spare threads repeat the last row, and store
/// nothing.
template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize) normalize_rows(const __grid_constant__ Arguments norm) {
  const std::int64_t item = begin_row(norm);
  const std::int64_t row = std::min(item, norm.rows.count - 1);
  const Stored* source =
      reinterpret_cast<const Stored*>(norm.input.data) + offset_of(norm.rows, row, norm.input.strides);
  const auto for_each_vector = [&](auto use) {
#pragma unroll 4
    for (std::int64_t at = (threadIdx.x & (norm.lanes - 1)) * Width; at < norm.length;
         at += norm.lanes * Width) {
      float values[Width];
      load_vector<Width>(source + at * norm.input_step, values);
      use(at, values);
    }
  };
  const auto mean_of = [&](auto function) {
    float sum = 0;
    for_each_vector([&](std::int64_t, const float(&values)[Width]) {
#pragma unroll
      for (const float value : values) sum += function(value);
    });
    return mean_over_lanes(norm, sum);
  };

  const float mean = norm.centers ? mean_of([](float x) { return x; }) : 0;
  const float scale = rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + norm.epsilon);
  if (item != row) return;
  const std::int64_t target = offset_of(norm.rows, row, norm.output.strides);
  for_each_vector([&](std::int64_t at, float(&values)[Width]) {
#pragma unroll
    for (float& value : values) value = (value - (norm.keeps_mean ? 0 : mean)) * scale;
    apply_parameters(norm, at, values);
    store_floats<Width>(norm.output.data, norm.output.type, target + at * norm.output_step, values);
    norm.overflow.watch(norm.output.type, values);
  });
}

/// Reads each row once, with all loads in flight together. The row must fit the registers of its lanes.
template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize) normalize_short_rows(const __grid_constant__ Arguments norm) {
  const std::int64_t item = begin_row(norm);
  const std::int64_t row = std::min(item, norm.rows.count - 1);
  const int first = (threadIdx.x & (norm.lanes - 1)) * Width;
  const int step = norm.lanes * Width;
  const auto exists = [&, length = static_cast<int>(norm.length)](int vector) {
    return first + vector * step < length;
  };
  const Stored* source =
      reinterpret_cast<const Stored*>(norm.input.data) + offset_of(norm.rows, row, norm.input.strides);
  float values[kHeldVectors][Width];
#pragma unroll
  for (int vector = 0; vector < kHeldVectors; ++vector)
    load_vector<Width>(source + (exists(vector) ? first + vector * step : 0), values[vector]);
  const auto mean_of = [&](auto function) {
    float total = 0;
#pragma unroll
    for (int vector = 0; vector < kHeldVectors; ++vector) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < Width; ++i) sum += function(values[vector][i]);
      total += exists(vector) ? sum : 0;
    }
    return mean_over_lanes(norm, total);
  };

  const float mean = norm.centers ? mean_of([](float x) { return x; }) : 0;
  const float scale = rsqrtf(mean_of([&](float& x) {
                               x -= mean;
                               return x * x;
                             }) +
                             norm.epsilon);
  const float kept = norm.keeps_mean ? mean * scale : 0;
  if (item != row) return;
  const std::int64_t target = offset_of(norm.rows, row, norm.output.strides);
#pragma unroll
  for (int vector = 0; vector < kHeldVectors; ++vector) {
    if (!exists(vector)) continue;
#pragma unroll
    for (int i = 0; i < Width; ++i) values[vector][i] = fmaf(values[vector][i], scale, kept);
    apply_parameters(norm, first + vector * step, values[vector]);
    store_floats<Width>(norm.output.data, norm.output.type, target + first + vector * step, values[vector]);
    norm.overflow.watch(norm.output.type, values[vector]);
  }
}

class LayerNormKernel final : public CudaKernel {
 public:
  explicit LayerNormKernel(const LayerNorm& norm) : norm_(norm) {}

  std::string name() const override { return "layer norm"; }
  bool is_reversible() const override { return true; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Primitive primitive = norm_;
    const auto has_width = [&](int width) {
      return has_runs(norm_.output, width) &&
             std::ranges::all_of(inputs_of(primitive),
                                 [&](const View* view) { return has_runs(*view, width); });
    };
    const int width = has_width(kVectorWidth) ? kVectorWidth : has_width(4) ? 4 : 1;
    const auto row = [&](const std::optional<View>& view) {
      return view ? dispatch.address<float>(*view) : nullptr;
    };
    const std::vector<View> rows = leading_axes({norm_.output, norm_.input}, 1);
    const std::int64_t length = norm_.input.shape.back();
    const bool is_short = width > 1 && length <= kWarpSize * kHeldVectors * width;
    Arguments norm{{},
                   IndexSpace(rows[0].shape),
                   {dispatch, rows[0]},
                   {dispatch, rows[1]},
                   length,
                   norm_.output.strides.back(),
                   norm_.input.strides.back(),
                   1 / static_cast<float>(length),
                   is_short ? static_cast<int>(std::bit_ceil<std::uint64_t>(
                                  std::max<std::int64_t>(divide_up(length / width, kHeldVectors), 2)))
                            : lanes(length / width, rows[0].count()),
                   norm_.centers,
                   norm_.keeps_mean,
                   norm_.epsilon,
                   row(norm_.gain),
                   row(norm_.bias),
                   OverflowFlag(dispatch)};
    const WorkRange blocks{0, divide_up(norm.rows.count * norm.lanes, kBlockSize)};
    norm.blocks = BlockOrder(blocks, stream);
    const auto launch_for = [&](auto zero) {
      using Stored = decltype(zero);
      auto kernel = normalize_rows<Stored, 1>;
      with_constant<4, kVectorWidth>(width, [&](auto constant) {
        constexpr int kWidth = decltype(constant)::value;
        kernel = is_short ? normalize_short_rows<Stored, kWidth> : normalize_rows<Stored, kWidth>;
      });
      launch_kernel(kernel, grid_of(blocks), stream, norm);
    };
    norm_.input.type == DataType::Float16 ? launch_for(__half{}) : launch_for(float{});
  }

 private:
  /// Returns the lanes for each row. If many rows are interleaved in memory, each gets one thread.
  int lanes(std::int64_t vectors, std::int64_t rows) const {
    constexpr std::int64_t kEnoughRows = 1 << 15;
    if (rows >= kEnoughRows && norm_.input.strides.back() != 1) return 1;
    const std::int64_t wanted = rows >= kEnoughRows ? divide_up(vectors, 2) : vectors;
    return static_cast<int>(std::bit_floor<std::uint64_t>(std::min<std::int64_t>(wanted, kWarpSize)));
  }

  LayerNorm norm_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const LayerNorm& norm) { return std::make_unique<LayerNormKernel>(norm); }

}  // namespace impasto::cuda
