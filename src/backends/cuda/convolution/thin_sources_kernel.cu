#include "backends/cuda/convolution/inner_dispatch.h"
#include "backends/cuda/convolution/thin_sources.h"

#include <utility>

#include "backends/cuda/convolution/arguments.h"
#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {
namespace {

/// One channel of a source.
struct Plane {
  const std::byte* data;
  int batch_stride;
  int row_stride;
  int column_stride;
  int upsample_shift;
  DataType type;
  FactorRef scale;
  FactorRef shift;
  float negative_slope;
};

struct Arguments {
  Plane planes[kMaxConcatChannels];
  int channels;
  bool is_transformed;
  SmallDivisor columns;
  SmallDivisor rows;
  int pixels;
  __half* concatenated;
  OverflowFlag overflow;
};

/// Loads an element without converting it. Such a load does not stall, so all of a pixel's loads are in
/// flight together.
__device__ unsigned load_bits(const Plane& plane, int offset) {
  if (plane.type == DataType::Float32) return reinterpret_cast<const unsigned*>(plane.data)[offset];
  if (plane.type == DataType::UInt8) return reinterpret_cast<const std::uint8_t*>(plane.data)[offset];
  return reinterpret_cast<const std::uint16_t*>(plane.data)[offset];
}

__device__ float value_of(unsigned bits, DataType type) {
  if (type == DataType::Float32) return __uint_as_float(bits);
  return type == DataType::Float16 ? __low2float(as_pair(bits)) : static_cast<float>(bits);
}

template <int Channels>
__global__ void __launch_bounds__(kBlockSize) concat_planes(const __grid_constant__ Arguments concat) {
  const auto pixel = static_cast<int>(begin_item());
  if (pixel >= concat.pixels) return;
  int image = pixel;
  const int column = concat.columns.divmod(image);
  const int row = concat.rows.divmod(image);

  unsigned bits[Channels] = {};
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel) {
    const Plane& plane = concat.planes[channel];
    if (channel >= concat.channels) break;
    bits[channel] =
        load_bits(plane, image * plane.batch_stride + (row >> plane.upsample_shift) * plane.row_stride +
                             (column >> plane.upsample_shift) * plane.column_stride);
  }
  float values[round_up(Channels, kVectorWidth)] = {};
#pragma unroll
  for (int channel = 0; channel < Channels; ++channel) {
    const Plane& plane = concat.planes[channel];
    if (channel >= concat.channels) break;
    values[channel] = value_of(bits[channel], plane.type);
    if (!concat.is_transformed) continue;
    const float moved = values[channel] * plane.scale.at(image, 0, 1) + plane.shift.at(image, 0, 0);
    values[channel] = moved < 0 ? moved * plane.negative_slope : moved;
  }
  concat.overflow.watch(DataType::Float16, values);
  store_vector<kVectorWidth>(concat.concatenated + std::int64_t{pixel} * std::size(values), values);
  if constexpr (Channels > kVectorWidth)
    store_vector<kVectorWidth>(concat.concatenated + std::int64_t{pixel} * Channels + kVectorWidth,
                               values + kVectorWidth);
}

class ConcatenatingKernel final : public CudaKernel {
 public:
  ConcatenatingKernel(ConcatenatedSources concatenated, std::unique_ptr<CudaKernel> kernel)
      : image_(concatenated.conv.sources[concatenated.index].view),
        loads_(std::move(concatenated.conv)),
        kernel_(std::move(kernel)) {
    loads_.sources = std::move(concatenated.parts);
  }

  std::string name() const override { return kernel_->name(); }
  std::size_t scratch_bytes() const override { return image_bytes() + kernel_->scratch_bytes(); }
  std::int64_t work_items() const override { return kernel_->work_items(); }
  std::vector<PackedWeightSpan> packed_weights() override { return kernel_->packed_weights(); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    if (dispatch.range.begin == 0) launch_concat(dispatch, stream);
    kernel_->launch(InnerDispatch(dispatch, image_.storage, {0}, image_bytes()).get(), stream);
  }

 private:
  std::int64_t pixels() const { return image_.count() / image_.shape[Channel]; }
  std::size_t image_bytes() const {
    return round_up(static_cast<std::size_t>(pixels() * image_.strides[Column]) * sizeof(Half),
                    kStorageAlignment);
  }

  void launch_concat(const Dispatch& dispatch, const Stream& stream) const {
    Arguments concat{{},
                     0,
                     false,
                     SmallDivisor(image_.shape[Column]),
                     SmallDivisor(image_.shape[Row]),
                     static_cast<int>(pixels()),
                     reinterpret_cast<__half*>(dispatch.scratch.address()),
                     OverflowFlag(dispatch)};
    for (const SourceRef& source : LoadArguments(dispatch, loads_).sources) {
      concat.is_transformed |= source.is_transformed;
      for (int channel = 0; channel < source.channels; ++channel) {
        const auto own = [&](FactorRef factor) {
          if (factor.data != nullptr) factor.data += channel * factor.channel_stride;
          return factor;
        };
        concat.planes[concat.channels++] = {
            source.data + channel * source.channel_stride * static_cast<int>(size_of(source.type)),
            static_cast<int>(source.batch_stride),
            static_cast<int>(source.row_stride),
            static_cast<int>(source.column_stride),
            source.upsample_shift,
            source.type,
            own(source.scale),
            own(source.shift),
            source.negative_slope};
      }
    }
    launch_kernel(concat.channels <= 4   ? concat_planes<4>
                  : concat.channels <= 8 ? concat_planes<8>
                                         : concat_planes<kMaxConcatChannels>,
                  one_thread_each(pixels()), stream, concat);
  }

  View image_;
  Convolution loads_;  ///< Only the sources of this convolution are used.
  std::unique_ptr<CudaKernel> kernel_;
};

}  // namespace

std::unique_ptr<CudaKernel> with_concatenated_sources(ConcatenatedSources concatenated,
                                                      std::unique_ptr<CudaKernel> kernel) {
  return std::make_unique<ConcatenatingKernel>(std::move(concatenated), std::move(kernel));
}

}  // namespace impasto::cuda
