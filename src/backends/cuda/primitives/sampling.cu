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

/// An `ImageRef` with offsets of 32 bits.
struct CompactImage {
  CompactImage() = default;
  CompactImage(const Dispatch& dispatch, const View& view) : data(dispatch.address(view)), type(view.type) {
    std::ranges::transform(view.strides, strides,
                           [](std::int64_t stride) { return static_cast<int>(stride); });
  }

  __device__ int offset(int image, int row, int column, int channel = 0) const {
    return image * strides[Batch] + row * strides[Row] + column * strides[Column] +
           channel * strides[Channel];
  }

  std::byte* data = nullptr;
  DataType type = DataType::Float32;
  int strides[4]{};
};

struct Images {
  Images(const Dispatch& dispatch, const View& from, const View& to)
      : input(dispatch, from),
        output(dispatch, to),
        channels(static_cast<int>(to.shape[Channel])),
        width(has_vectors(from, kVectorWidth) && has_vectors(to, kVectorWidth) ? kVectorWidth
                                                                               : kScatteredWidth),
        is_planar(std::abs(to.strides[Channel]) > std::abs(to.strides[Column])),
        is_packed(width == kScatteredWidth && is_dense(to) && (!is_planar || channels == 1)),
        groups(divide_up(channels, width)),
        columns(to.shape[Column]),
        rows(to.shape[Row]),
        items(static_cast<int>(to.count() / channels * groups.value)) {}

  CompactImage input;
  CompactImage output;
  int channels;
  int width;       ///< Channels for each thread.
  bool is_planar;  ///< Whether neighbouring threads take neighbouring pixels, and not groups of channels.
  bool is_packed;  ///< Whether a warp's results are consecutive elements, though not vectors.
  SmallDivisor groups;
  SmallDivisor columns;
  SmallDivisor rows;
  int items;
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
  __device__ OutputPixel(const Images& its_images, std::int64_t item)
      : images(its_images), image(static_cast<int>(item)) {
    if (!images.is_planar) channel = images.groups.split(image) * Width;
    column = images.columns.split(image);
    if (images.is_planar) channel = images.groups.split(image) * Width;
    row = images.rows.split(image);
  }

  /// Channels past the last repeat it.
  template <class Stored>
  __device__ void load(int y, int x, float (&values)[Width]) const {
    const Stored* from = reinterpret_cast<const Stored*>(images.input.data);
    if constexpr (Width == kVectorWidth) {
      load_vector<Width>(from + images.input.offset(image, y, x, channel), values);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i)
        values[i] = device_convert<float>(
            from[images.input.offset(image, y, x, min(channel + i, images.channels - 1))]);
    }
  }

  __device__ void store(const float (&values)[Width]) const {
    const CompactImage& output = images.output;
    with_real_type(output.type, [&](auto zero) {
      auto* to = reinterpret_cast<decltype(zero)*>(output.data) + output.offset(image, row, column, channel);
      if constexpr (Width == kVectorWidth) {
        store_vector<Width>(to, values);
      } else {
#pragma unroll
        for (int i = 0; i < Width; ++i) {
          if (exists(i)) to[i * output.strides[Channel]] = device_convert<decltype(zero)>(values[i]);
        }
      }
    });
  }

  /// Like `store`, for all lanes of a warp together. Those past the last item repeat it. Packed results go
  /// through shared memory, so that each store fills whole sectors.
  __device__ void store_as_warp(const float (&values)[Width]) const {
    if (Width == kVectorWidth || !images.is_packed) return store(values);
    __shared__ float of_warp[kBlockSize / kWarpSize][kWarpSize * kScatteredWidth];
    float* results = of_warp[threadIdx.x / kWarpSize];
    const int own = images.output.offset(image, row, column, channel);
    const int first = __shfl_sync(kAllLanes, own, 0);
    const int count =
        __shfl_sync(kAllLanes, own + min(Width, images.channels - channel), kWarpSize - 1) - first;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (exists(i)) results[own - first + i] = values[i];
    }
    __syncwarp();
    with_real_type(images.output.type, [&](auto zero) {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const int at = i * kWarpSize + threadIdx.x % kWarpSize;
        if (at < count) store_as<decltype(zero)>(images.output.data, first + at, results[at]);
      }
    });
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
  const OutputPixel<Width> pixel(pool.images, std::min<std::int64_t>(item, pool.images.items - 1));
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
  if (share > 0 || item >= pool.images.items) return;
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
                             lane_shift(images.items)};
    with_variant(pool.images, [&](auto zero, auto width) {
      launch_kernel(pool_pixels<decltype(zero), decltype(width)::value>,
                    one_thread_each(std::int64_t{images.items} << pool.lane_shift), stream, pool);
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

/// `Taps` is those of both axes, or 0 for any numbers.
template <class Stored, int Width, int Taps>
__global__ void __launch_bounds__(kBlockSize)
    resample_pixels(const __grid_constant__ ResampleArguments resample) {
  const OutputPixel<Width> pixel(resample.images,
                                 std::min<std::int64_t>(begin_item(), resample.images.items - 1));
  const int row_taps = Taps > 0 ? Taps : resample.row_taps;
  const int column_taps = Taps > 0 ? Taps : resample.column_taps;
  const Tap* rows = resample.rows + std::int64_t{pixel.row} * row_taps;
  const Tap* columns = resample.columns + std::int64_t{pixel.column} * column_taps;
  float results[Width] = {};
#pragma unroll 2
  for (int y = 0; y < row_taps; ++y) {
    const Tap row = rows[y];
#pragma unroll 2
    for (int x = 0; x < column_taps; ++x) {
      const Tap column = columns[x];
      float values[Width];
      pixel.template load<Stored>(row.position, column.position, values);
      transform(results, values,
                [&](float sum, float value) { return sum + row.weight * column.weight * value; });
    }
  }
  pixel.store_as_warp(results);
}

/// See `Resample::shades`. The grid is [image, row, column], which spares a screen's pixels their divisions.
template <class Stored>
__global__ void __launch_bounds__(kBlockSize)
    shade_pixels(const __grid_constant__ ResampleArguments resample) {
  begin_item();
  const CompactImage& input = resample.images.input;
  const unsigned column = blockIdx.x * kBlockSize + threadIdx.x;
  const unsigned columns = resample.images.columns.value;
  if (column >= columns) return;
  const Stored* image = reinterpret_cast<const Stored*>(input.data) + blockIdx.z * input.strides[Batch];
  float sums[kVectorWidth] = {};
#pragma unroll
  for (int tap = 0; tap < kShadingTaps * kShadingTaps; ++tap) {
    const Tap down = resample.rows[blockIdx.y * kShadingTaps + tap / kShadingTaps];
    const Tap across = resample.columns[column * kShadingTaps + tap % kShadingTaps];
    float values[kVectorWidth];
    load_vector<kVectorWidth>(image + (down.position * input.strides[Row] + across.position * kVectorWidth),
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
      constexpr int kWidth = decltype(width)::value;
      const bool is_bilinear = resample.row_taps == 2 && resample.column_taps == 2;
      launch_kernel(is_bilinear ? resample_pixels<decltype(zero), kWidth, 2>
                                : resample_pixels<decltype(zero), kWidth, 0>,
                    one_thread_each(resample.images.items), stream, resample);
    };
    if (resample_.input.type != DataType::UInt8) return with_variant(resample.images, launch_variant);
    launch_variant(std::uint8_t{}, std::integral_constant<int, kScatteredWidth>{});
  }

 private:
  Resample resample_;
  DeviceMemory taps_;  ///< Of the rows, then of the columns.
};

/// See `GridSample::Coordinate`.
struct Coordinate {
  CompactImage terms[GridSample::Coordinate::kMaxTerms];
  float factors[GridSample::Coordinate::kMaxTerms];
  float offset;
};

/// Blocks that take patches of an image, a row for each warp. Neighbouring rows read much the same pixels,
/// which then are in the first-level cache.
struct Patches {
  static constexpr int kRows = kBlockSize / kWarpSize;

  explicit Patches(const Images& images) : row_items(images.columns.value * images.groups.value) {
    if (row_items < kWarpSize) row_items = kWarpSize;
    rows = divide_up(images.items, row_items);
    across = SmallDivisor(divide_up(row_items, kWarpSize));
  }

  int blocks() const { return divide_up(rows, kRows) * across.value; }

  /// Threads outside the image repeat an item on its edge.
  __device__ int item_of(const Images& images) const {
    int down = blockIdx.x;
    const int column =
        min(across.split(down) * kWarpSize + static_cast<int>(threadIdx.x % kWarpSize), row_items - 1);
    return min(min(down * kRows + static_cast<int>(threadIdx.x / kWarpSize), rows - 1) * row_items + column,
               images.items - 1);
  }

  int row_items;
  int rows;
  SmallDivisor across;
};

struct WarpArguments {
  Images images;
  Patches patches;
  Coordinate coordinates[2];
  SampleAxis rows;
  SampleAxis columns;
};

template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize) warp_pixels(const __grid_constant__ WarpArguments warp) {
  begin_item();
  const OutputPixel<Width> pixel(warp.images, warp.patches.item_of(warp.images));
  const auto place = [&](int axis) {
    const Coordinate& coordinate = warp.coordinates[axis];
    float sum = coordinate.offset;
#pragma unroll
    for (int i = 0; i < GridSample::Coordinate::kMaxTerms; ++i) {
      const CompactImage& term = coordinate.terms[i];
      if (term.data != nullptr)
        sum += coordinate.factors[i] *
               load_real(term.data, term.type, term.offset(pixel.image, pixel.row, pixel.column));
    }
    return sum;
  };
  const float places[] = {place(0), place(1)};
  const SampleAxis::Taps across = warp.columns.taps(places[0]);
  const SampleAxis::Taps down = warp.rows.taps(places[1]);
  float results[Width] = {};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    float values[Width];
    pixel.template load<Stored>(down.positions[corner / 2], across.positions[corner % 2], values);
    const float weight = down.weights[corner / 2] * across.weights[corner % 2];
    transform(results, values, [&](float sum, float value) { return sum + weight * value; });
  }
  pixel.store_as_warp(results);
}

class WarpKernel final : public CudaKernel {
 public:
  explicit WarpKernel(const GridSample& warp) : warp_(warp) {
    for (int axis = 0; axis < 2 && warp.coordinates.empty(); ++axis)
      warp_.coordinates.push_back({{sliced(warp.grid, Channel, axis, 1)}, {1}});
  }

  std::string name() const override { return "warp"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const auto refer_to = [&](const GridSample::Coordinate& given) {
      Coordinate coordinate{{}, {}, given.offset};
      std::ranges::transform(given.terms, coordinate.terms,
                             [&](const View& term) { return CompactImage(dispatch, term); });
      std::ranges::copy(given.factors, coordinate.factors);
      return coordinate;
    };
    const Images images(dispatch, warp_.input, warp_.output);
    const WarpArguments warp{images,
                             Patches(images),
                             {refer_to(warp_.coordinates[0]), refer_to(warp_.coordinates[1])},
                             warp_.rows,
                             warp_.columns};
    with_variant(warp.images, [&](auto zero, auto width) {
      launch_kernel(warp_pixels<decltype(zero), decltype(width)::value>, {dim3(warp.patches.blocks())},
                    for_cached_loads(stream, images.items), warp);
    });
  }

 private:
  GridSample warp_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const GridSample& warp) { return std::make_unique<WarpKernel>(warp); }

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
