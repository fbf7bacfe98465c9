#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/interpreter.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

constexpr int kHalf4Width = kHalf8Width / 2;

struct Arguments {
  Staging staging;
  SourceRef source;
  int source_columns;
  Border border;
  Divisor planes;
  Divisor columns;
  Divisor rows;
  __half* copy;
};

/// Loads the four channels from `channel` on, and applies the prologue. Elements outside the source are zero.
template <class Stored>
__device__ void load_channels(const SourceRef& source, int image, int row, int column, int channel,
                              float* values) {
  const Stored* element =
      reinterpret_cast<const Stored*>(source.data) + source.offset(image, row, column, channel);
  const int count = column < 0 ? 0 : source.channels - channel;
#pragma unroll
  for (int i = 0; i < kHalf4Width; ++i)
    values[i] = i < count ? device_convert<float>(element[i * source.channel_stride]) : 0;
  if (!source.is_transformed) return;
#pragma unroll
  for (int i = 0; i < kHalf4Width; ++i) {
    if (i < count) values[i] = source.transformed(image, channel + i, values[i]);
  }
}

__global__ void __launch_bounds__(kBlockSize) stage_source(const __grid_constant__ Arguments arguments) {
  const Staging& staging = arguments.staging;
  const std::int64_t half8 = begin_item();
  std::int64_t image = half8;
  const int plane = arguments.planes.divmod(image);
  const int column = arguments.columns.divmod(image) + staging.first_column;
  const int row = arguments.rows.divmod(image);
  if (image >= staging.images) return;

  float values[kHalf8Width];
  with_pixel_type(arguments.source.type, [&](auto zero) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int resolved =
          resolve_border(column + half * staging.pair_distance, arguments.source_columns, arguments.border);
      const int channel = staging.pair_distance == 0 ? plane * kHalf8Width + half * kHalf4Width : 0;
      load_channels<decltype(zero)>(arguments.source, image, row, resolved, channel,
                                    values + half * kHalf4Width);
    }
  });
  store_vector<kHalf8Width>(arguments.copy + half8 * kHalf8Width, values);
}

}  // namespace

bool is_read_in_place(const ConvolutionSource& source) {
  const auto suits = [](const std::optional<View>& factor) {
    return !factor || has_vectors(*factor, kHalf8Width);
  };
  // A source of up to four channels is staged, so that a half8 can hold two taps.
  return source.view.type == DataType::Float16 && has_aligned_lines(source.view, kHalf8Width) &&
         source.view.shape[Channel] > kHalf4Width && suits(source.scale) && suits(source.shift);
}

HaloSource in_place(const SourceRef& source, int columns) {
  constexpr std::int64_t kHalfBytes = sizeof(Half);
  const auto factor = [](const FactorRef& ref) {
    return HaloSource::Factor{ref.data, static_cast<int>(ref.batch_stride)};
  };
  HaloSource halo;
  halo.pixels = source.data;
  halo.image_bytes = source.batch_stride * kHalfBytes;
  halo.row_bytes = static_cast<int>(source.row_stride * kHalfBytes);
  halo.column_bytes = static_cast<int>(source.column_stride * kHalfBytes);
  halo.columns = columns;
  halo.channels = source.channels;
  halo.upsample_shift = source.upsample_shift;
  halo.scale = factor(source.scale);
  halo.shift = factor(source.shift);
  halo.negative_slope = source.negative_slope;
  halo.is_transformed = source.is_transformed;
  return halo;
}

Staging::Staging(const Convolution& conv, const WeightMatrix& matrix, int source)
    : images(static_cast<int>(conv.output.shape[Batch])),
      rows(static_cast<int>(conv.sources[source].rows())),
      columns(static_cast<int>(conv.sources[source].columns())),
      planes(divide_up(static_cast<int>(conv.sources[source].view.shape[Channel]), kHalf8Width)) {
  if (!matrix.source_rows[source].pairs_taps) return;
  const PolyphaseAxis& window = conv.columns;
  const auto [lowest, highest] = std::ranges::minmax(window.origins);
  pair_distance = window.dilation;
  first_column = lowest;
  columns = static_cast<int>(phase_columns(conv) - 1) * window.stride + highest - lowest +
            (window.taps - 1) * window.dilation + 1;
}

HaloSource Staging::as_source(const std::byte* copy) const {
  HaloSource halo;
  halo.pixels = copy;
  halo.image_bytes = half8s() / images * kHalf8Bytes;
  halo.row_bytes = columns * planes * kHalf8Bytes;
  halo.column_bytes = planes * kHalf8Bytes;
  halo.columns = columns;
  halo.first_column = first_column;
  halo.channels = planes * kHalf8Width;
  return halo;
}

void launch_staging(const Staging& staging, const LoadArguments& load, int source, std::byte* copy,
                    const Stream& stream) {
  const Arguments arguments{staging,
                            load.sources[source],
                            load.columns,
                            load.border,
                            Divisor(staging.planes),
                            Divisor(staging.columns),
                            Divisor(staging.rows),
                            reinterpret_cast<__half*>(copy)};
  launch_kernel(stage_source, one_thread_each(staging.half8s()), stream, arguments);
}

}  // namespace impasto::cuda
