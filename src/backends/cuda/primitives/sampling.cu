// Pool, Resample and Warp. Each thread computes a few channels of an output pixel.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// For channels that do not lie in vectors. They still share the arithmetic of positions.
constexpr int kScatteredWidth = 4;
constexpr int kShadingTaps = 2;

struct Images {
  Images(const Dispatch& dispatch, const View& from, const View& to)
      : input(dispatch, from), output(dispatch, to), channels(static_cast<int>(to.shape[Channel])) {
    width = input.is_vectorized && output.is_vectorized ? kVectorWidth : kScatteredWidth;
    items = IndexSpace({to.shape[Batch], to.shape[Row], to.shape[Column], divide_up(channels, width)});
  }

  ImageRef input;
  ImageRef output;
  int channels;
  int width = 0;  ///< Channels for each thread.
  IndexSpace items;
};

/// Calls `launch` with a zero of the input's type and with the width, as a constant.
template <class Launch>
void with_variant(const Images& images, Launch launch) {
  const auto with_width = [&](auto zero) {
    if (images.width == kVectorWidth) return launch(zero, std::integral_constant<int, kVectorWidth>{});
    launch(zero, std::integral_constant<int, kScatteredWidth>{});
  };
  images.input.type == DataType::Float16 ? with_width(__half{}) : with_width(float{});
}

template <int Width>
struct OutputPixel {
  __device__ OutputPixel(const Images& its_images, std::int64_t item) : images(its_images) {
    channel = images.items.extents[Channel].split(item) * Width;
    column = images.items.extents[Column].split(item);
    row = images.items.extents[Row].split(item);
    image = item;
  }

  template <class Stored>
  __device__ void load(int y, int x, float (&values)[Width]) const {
    const Stored* from =
        reinterpret_cast<const Stored*>(images.input.data) + images.input.offset(image, y, x, channel);
    if constexpr (Width == kVectorWidth) {
      load_vector<Width>(from, values);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i)
        values[i] = exists(i) ? device_convert<float>(from[i * images.input.channel_stride]) : 0;
    }
  }

  __device__ void store(const float (&values)[Width]) const {
    const ImageRef& output = images.output;
    const std::int64_t first = output.offset(image, row, column, channel);
    if constexpr (Width == kVectorWidth) {
      store_reals<Width>(output.data, output.type, first, values);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        if (exists(i)) store_real(output.data, output.type, first + i * output.channel_stride, values[i]);
      }
    }
  }

  __device__ bool exists(int i) const { return channel + i < images.channels; }

  const Images& images;
  int image, row, column, channel;
};

struct PoolArguments {
  Images images;
  Pool::Kind kind;
  Pool::Axis rows;
  Pool::Axis columns;
  int input_rows;
  int input_columns;
  int lane_shift;  ///< Log2 of the number of lanes that share the rows of one window.
};

template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize) pool_pixels(const __grid_constant__ PoolArguments pool) {
  const std::int64_t item = begin_item() >> pool.lane_shift;
  const int lanes = 1 << pool.lane_shift;
  const int share = threadIdx.x & (lanes - 1);
  const OutputPixel<Width> pixel(pool.images, std::min(item, pool.images.items.count - 1));
  const auto rows = pool.rows.within<int>(pixel.row, 0, pool.input_rows);
  const auto columns = pool.columns.within<int>(pixel.column, 0, pool.input_columns);
  const bool is_max = pool.kind == Pool::Kind::Max;
  const auto combine = [&](float a, float b) { return is_max ? max_or_nan(a, b) : a + b; };

  float results[Width];
#pragma unroll
  for (float& result : results) result = is_max ? -INFINITY : 0;
  for (int y = share; y < rows.count; y += lanes) {
#pragma unroll 4
    for (int x = 0; x < columns.count; ++x) {
      float values[Width];
      pixel.template load<Stored>(rows.first + y * pool.rows.dilation,
                                  columns.first + x * pool.columns.dilation, values);
      transform(results, values, combine);
    }
  }
  for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (float& result : results) result = combine(result, __shfl_xor_sync(kAllLanes, result, distance));
  }
  if (share > 0 || item >= pool.images.items.count) return;
  if (!is_max) {
    const float scale =
        1.0F / max(pool.rows.counted<int>(pixel.row) * pool.columns.counted<int>(pixel.column), 1);
#pragma unroll
    for (float& result : results) result *= scale;
  }
  pixel.store(results);
}

class PoolKernel final : public CudaKernel {
 public:
  explicit PoolKernel(const Pool& pool) : pool_(pool) {}

  std::string name() const override { return "pool"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Images images(dispatch, pool_.input, pool_.output);
    const PoolArguments pool{images,
                             pool_.kind,
                             pool_.rows,
                             pool_.columns,
                             static_cast<int>(pool_.input.shape[Row]),
                             static_cast<int>(pool_.input.shape[Column]),
                             lane_shift(images.items.count)};
    with_variant(pool.images, [&](auto zero, auto width) {
      launch_kernel(pool_pixels<decltype(zero), decltype(width)::value>,
                    one_thread_each(images.items.count << pool.lane_shift), stream, pool);
    });
  }

 private:
  /// Few large windows would leave most of the GPU idle.
  int lane_shift(std::int64_t items) const {
    constexpr std::int64_t kThreadsWanted = 1 << 17;
    int shift = 0;
    while (2 << shift <= std::min(pool_.rows.taps, kWarpSize) && items * 2 << shift <= kThreadsWanted)
      ++shift;
    return shift;
  }

  Pool pool_;
};

struct alignas(8) Tap {
  int position;
  float weight;
};

struct ResampleArguments {
  Images images;
  const Tap* rows;
  const Tap* columns;
  int row_taps;
  int column_taps;
};

template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize)
    resample_pixels(const __grid_constant__ ResampleArguments resample) {
  const std::int64_t item = begin_item();
  if (item >= resample.images.items.count) return;
  const OutputPixel<Width> pixel(resample.images, item);
  float results[Width] = {};
#pragma unroll 2
  for (int y = 0; y < resample.row_taps; ++y) {
    const Tap row = resample.rows[std::int64_t{pixel.row} * resample.row_taps + y];
#pragma unroll 2
    for (int x = 0; x < resample.column_taps; ++x) {
      const Tap column = resample.columns[std::int64_t{pixel.column} * resample.column_taps + x];
      float values[Width];
      pixel.template load<Stored>(row.position, column.position, values);
      transform(results, values,
                [&](float sum, float value) { return sum + row.weight * column.weight * value; });
    }
  }
  pixel.store(results);
}

/// See `Resample::shades`. The grid is [image, row, column], which spares a screen's pixels their divisions.
template <class Stored>
__global__ void __launch_bounds__(kBlockSize)
    shade_pixels(const __grid_constant__ ResampleArguments resample) {
  begin_item();
  const ImageRef& input = resample.images.input;
  const unsigned column = blockIdx.x * kBlockSize + threadIdx.x;
  const unsigned columns = resample.images.items.extents[Column].value;
  if (column >= columns) return;
  const Stored* image = reinterpret_cast<const Stored*>(input.data) + blockIdx.z * input.batch_stride;
  float sums[kVectorWidth] = {};
#pragma unroll
  for (int tap = 0; tap < kShadingTaps * kShadingTaps; ++tap) {
    const Tap down = resample.rows[blockIdx.y * kShadingTaps + tap / kShadingTaps];
    const Tap across = resample.columns[column * kShadingTaps + tap % kShadingTaps];
    float values[kVectorWidth];
    load_vector<kVectorWidth>(
        image + (down.position * static_cast<int>(input.row_stride) + across.position * kVectorWidth),
        values);
    transform(sums, values, [weight = down.weight * across.weight](float sum, float value) {
      return sum + weight * value;
    });
  }
  unsigned pixel = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) pixel |= min(__float2uint_rn(sums[i] * sums[4 + i]), 255U) << 8 * i;
  reinterpret_cast<unsigned*>(
      resample.images.output.data)[(blockIdx.z * gridDim.y + blockIdx.y) * columns + column] = pixel;
}

class ResampleKernel final : public CudaKernel {
 public:
  explicit ResampleKernel(const Resample& resample) : resample_(resample) {
    std::vector<Tap> taps;
    for (const Resample::Axis* axis : {&resample.rows, &resample.columns}) {
      for (std::size_t i = 0; i < axis->positions.size(); ++i)
        taps.push_back({axis->positions[i], axis->weights[i]});
    }
    taps_ = upload(taps);
  }

  std::string name() const override { return "resample"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const ResampleArguments resample{{dispatch, resample_.input, resample_.output},
                                     taps_.as<Tap>(),
                                     taps_.as<Tap>() + resample_.rows.positions.size(),
                                     resample_.rows.taps,
                                     resample_.columns.taps};
    if (resample_.shades) {
      const Shape& shape = resample_.output.shape;
      return launch_kernel(
          resample_.input.type == DataType::Float16 ? shade_pixels<__half> : shade_pixels<float>,
          {dim3(divide_up(shape[Column], kBlockSize), shape[Row], shape[Batch])}, stream, resample);
    }
    const auto launch_variant = [&](auto zero, auto width) {
      launch_kernel(resample_pixels<decltype(zero), decltype(width)::value>,
                    one_thread_each(resample.images.items.count), stream, resample);
    };
    if (resample_.input.type != DataType::UInt8) return with_variant(resample.images, launch_variant);
    launch_variant(std::uint8_t{}, std::integral_constant<int, kScatteredWidth>{});
  }

 private:
  Resample resample_;
  DeviceMemory taps_;  ///< Of the rows, then of the columns.
};

struct WarpArguments {
  Images images;
  ImageRef grid;
  SampleAxis rows;
  SampleAxis columns;
};

template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize) warp_pixels(const __grid_constant__ WarpArguments warp) {
  const std::int64_t item = begin_item();
  if (item >= warp.images.items.count) return;
  const OutputPixel<Width> pixel(warp.images, item);
  const auto place = [&](int axis) {
    return load_real(warp.grid.data, warp.grid.type,
                     warp.grid.offset(pixel.image, pixel.row, pixel.column, axis));
  };
  const SampleAxis::Taps across = warp.columns.taps(place(0));
  const SampleAxis::Taps down = warp.rows.taps(place(1));
  float results[Width] = {};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    float values[Width];
    pixel.template load<Stored>(down.positions[corner / 2], across.positions[corner % 2], values);
    const float weight = down.weights[corner / 2] * across.weights[corner % 2];
    transform(results, values, [&](float sum, float value) { return sum + weight * value; });
  }
  pixel.store(results);
}

class WarpKernel final : public CudaKernel {
 public:
  explicit WarpKernel(const Warp& warp) : warp_(warp) {}

  std::string name() const override { return "warp"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const WarpArguments warp{
        {dispatch, warp_.input, warp_.output}, {dispatch, warp_.grid}, warp_.rows, warp_.columns};
    with_variant(warp.images, [&](auto zero, auto width) {
      launch_kernel(warp_pixels<decltype(zero), decltype(width)::value>,
                    one_thread_each(warp.images.items.count), stream, warp);
    });
  }

 private:
  Warp warp_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Warp& warp) { return std::make_unique<WarpKernel>(warp); }

std::unique_ptr<Kernel> make_kernel(const Pool& pool) { return std::make_unique<PoolKernel>(pool); }

bool fits_resample_kernel(const Resample& resample) {
  constexpr std::int64_t kLongestGridSide = 65535;
  const Shape& shape = resample.output.shape;
  return !resample.shades || (resample.rows.taps == kShadingTaps && resample.columns.taps == kShadingTaps &&
                              has_vectors(resample.input, kVectorWidth) && is_dense(resample.input) &&
                              std::max(shape[Batch], shape[Row]) <= kLongestGridSide);
}

std::unique_ptr<Kernel> make_kernel(const Resample& resample) {
  return std::make_unique<ResampleKernel>(resample);
}

}  // namespace impasto::cuda
