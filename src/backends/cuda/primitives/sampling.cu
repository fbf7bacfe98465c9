// The kernels for `Pool`, `Resample` and `GridSample`. Each thread computes a few channels of one output
// pixel.
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// The channels of a thread if they are not aligned vectors. They still share the index arithmetic.
constexpr int kScatteredWidth = 4;
constexpr int kShadingTaps = 2;

/// An `ImageRef` with 32-bit offsets.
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
  int width;       ///< The number of channels for each thread.
  bool is_planar;  ///< Whether adjacent threads take adjacent pixels, and not groups of channels.
  bool is_packed;  ///< Whether a warp's results are contiguous, although they are not vectors.
  SmallDivisor groups;
  SmallDivisor columns;
  SmallDivisor rows;
  int items;
};

/// Calls `launch` with a zero of the input's type, and with the width as a compile-time constant.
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
    if (!images.is_planar) channel = images.groups.divmod(image) * Width;
    column = images.columns.divmod(image);
    if (images.is_planar) channel = images.groups.divmod(image) * Width;
    row = images.rows.divmod(image);
  }

  /// Loads the thread's channels of an input pixel. Channels past the last one repeat it.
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
    with_float_type(output.type, [&](auto zero) {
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

  /// Stores like `store`, but all lanes of the warp must call it, and those past the last item repeat that
  /// item. Packed results go through shared memory, so that each store fills whole sectors.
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
    with_float_type(images.output.type, [&](auto zero) {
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
  int lane_shift;  ///< The log2 of the number of lanes that share the rows of one window.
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
  /// Lets several lanes share a window, since a few large windows would leave most of the GPU idle.
  int lane_shift(std::int64_t items) const {
    constexpr std::int64_t kThreadsWanted = 1 << 17;
    int shift = 0;
    while (2 << shift <= std::min(pool_.rows.taps, kWarpSize) && items * 2 << shift <= kThreadsWanted)
      ++shift;
    return shift;
  }

  Pool pool_;
};

struct alignas(8) ResampleTap {
  int position;
  float weight;
};

struct ResampleArguments {
  Images images;
  const ResampleTap* rows;
  const ResampleTap* columns;
  int row_taps;
  int column_taps;
};

/// `Taps` is the number of taps along both axes, or 0 if those are known only at run time.
template <class Stored, int Width, int Taps>
__global__ void __launch_bounds__(kBlockSize)
    resample_pixels(const __grid_constant__ ResampleArguments resample) {
  const OutputPixel<Width> pixel(resample.images,
                                 std::min<std::int64_t>(begin_item(), resample.images.items - 1));
  const int row_taps = Taps > 0 ? Taps : resample.row_taps;
  const int column_taps = Taps > 0 ? Taps : resample.column_taps;
  const ResampleTap* rows = resample.rows + std::int64_t{pixel.row} * row_taps;
  const ResampleTap* columns = resample.columns + std::int64_t{pixel.column} * column_taps;
  float results[Width] = {};
#pragma unroll 2
  for (int y = 0; y < row_taps; ++y) {
    const ResampleTap row = rows[y];
#pragma unroll 2
    for (int x = 0; x < column_taps; ++x) {
      const ResampleTap column = columns[x];
      float values[Width];
      pixel.template load<Stored>(row.position, column.position, values);
      transform(results, values,
                [&](float sum, float value) { return sum + row.weight * column.weight * value; });
    }
  }
  pixel.store_as_warp(results);
}

/// Implements `Resample::shades`. The grid is [image, row, column], so that a pixel needs no division.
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
    const ResampleTap down = resample.rows[blockIdx.y * kShadingTaps + tap / kShadingTaps];
    const ResampleTap across = resample.columns[column * kShadingTaps + tap % kShadingTaps];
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
    std::vector<ResampleTap> taps;
    for (const Resample::Axis* axis : {&resample.rows, &resample.columns}) {
      for (std::size_t i = 0; i < axis->positions.size(); ++i)
        taps.push_back({axis->positions[i], axis->weights[i]});
    }
    taps_ = upload(taps);
  }

  std::string name() const override { return "resample"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const ResampleArguments resample{{dispatch, resample_.input, resample_.output},
                                     taps_.as<ResampleTap>(),
                                     taps_.as<ResampleTap>() + resample_.rows.positions.size(),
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
  DeviceMemory taps_;  ///< The taps of the rows, and then those of the columns.
};

/// The device side of `GridSample::Coordinate`.
struct Coordinate {
  CompactImage terms[GridSample::Coordinate::kMaxTerms];
  float factors[GridSample::Coordinate::kMaxTerms];
  float offset;
};

/// Gives each block a 2D tile of the image, with one row for each warp. Adjacent rows read mostly the same
/// pixels, which then hit in the L1 cache.
struct BlockTiles {
  static constexpr int kRows = kBlockSize / kWarpSize;

  explicit BlockTiles(const Images& images) : row_items(images.columns.value * images.groups.value) {
    if (row_items < kWarpSize) row_items = kWarpSize;
    rows = divide_up(images.items, row_items);
    across = SmallDivisor(divide_up(row_items, kWarpSize));
  }

  int blocks() const { return divide_up(rows, kRows) * across.value; }

  /// Returns the thread's item. Threads outside the image repeat an item on its edge.
  __device__ int item_of(const Images& images) const {
    int down = blockIdx.x;
    const int column =
        min(across.divmod(down) * kWarpSize + static_cast<int>(threadIdx.x % kWarpSize), row_items - 1);
    return min(min(down * kRows + static_cast<int>(threadIdx.x / kWarpSize), rows - 1) * row_items + column,
               images.items - 1);
  }

  int row_items;
  int rows;
  SmallDivisor across;
};

struct GridSampleArguments {
  Images images;
  BlockTiles tiles;
  Coordinate coordinates[2];
  SampleAxis rows;
  SampleAxis columns;
};

template <class Stored, int Width>
__global__ void __launch_bounds__(kBlockSize)
    grid_sample_pixels(const __grid_constant__ GridSampleArguments sample) {
  begin_item();
  const OutputPixel<Width> pixel(sample.images, sample.tiles.item_of(sample.images));
  const auto place = [&](int axis) {
    const Coordinate& coordinate = sample.coordinates[axis];
    float sum = coordinate.offset;
#pragma unroll
    for (int i = 0; i < GridSample::Coordinate::kMaxTerms; ++i) {
      const CompactImage& term = coordinate.terms[i];
      if (term.data != nullptr)
        sum += coordinate.factors[i] *
               load_as_float(term.data, term.type, term.offset(pixel.image, pixel.row, pixel.column));
    }
    return sum;
  };
  const float places[] = {place(0), place(1)};
  const SampleAxis::Taps across = sample.columns.taps(places[0]);
  const SampleAxis::Taps down = sample.rows.taps(places[1]);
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

class GridSampleKernel final : public CudaKernel {
 public:
  explicit GridSampleKernel(const GridSample& sample) : sample_(sample) {
    for (int axis = 0; axis < 2 && sample.coordinates.empty(); ++axis)
      sample_.coordinates.push_back({{sliced(sample.grid, Channel, axis, 1)}, {1}});
  }

  std::string name() const override { return "grid sample"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const auto refer_to = [&](const GridSample::Coordinate& given) {
      Coordinate coordinate{{}, {}, given.offset};
      std::ranges::transform(given.terms, coordinate.terms,
                             [&](const View& term) { return CompactImage(dispatch, term); });
      std::ranges::copy(given.factors, coordinate.factors);
      return coordinate;
    };
    const Images images(dispatch, sample_.input, sample_.output);
    const GridSampleArguments sample{images,
                                     BlockTiles(images),
                                     {refer_to(sample_.coordinates[0]), refer_to(sample_.coordinates[1])},
                                     sample_.rows,
                                     sample_.columns};
    with_variant(sample.images, [&](auto zero, auto width) {
      launch_kernel(grid_sample_pixels<decltype(zero), decltype(width)::value>, {dim3(sample.tiles.blocks())},
                    for_cached_loads(stream, images.items), sample);
    });
  }

 private:
  GridSample sample_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const GridSample& sample) {
  return std::make_unique<GridSampleKernel>(sample);
}

std::unique_ptr<Kernel> make_kernel(const Pool& pool) { return std::make_unique<PoolKernel>(pool); }

bool fits_resample_kernel(const Resample& resample) {
  constexpr std::int64_t kMaxGridSide = 65535;
  const Shape& shape = resample.output.shape;
  return !resample.shades || (resample.rows.taps == kShadingTaps && resample.columns.taps == kShadingTaps &&
                              has_vectors(resample.input, kVectorWidth) && is_dense(resample.input) &&
                              std::max(shape[Batch], shape[Row]) <= kMaxGridSide);
}

std::unique_ptr<Kernel> make_kernel(const Resample& resample) {
  return std::make_unique<ResampleKernel>(resample);
}

}  // namespace impasto::cuda
