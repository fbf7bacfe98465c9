// Nearly all maps fit float16 unscaled. So the first kernel splits them as they are while it finds their
// largest value, and the second does that work again only if this value was out of range.
#include "backends/cuda/convolution/split_sources.h"

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {
namespace {

constexpr int kBlocksPerMultiprocessor = 6;

__device__ void load_octet_of(const SourceRef& source, int image, int row, int column, int channel,
                              float (&values)[kVectorWidth]) {
  const std::int64_t offset = source.offset(image, row, column, channel);
  const int count = source.channels - channel;
  if (source.has_quads && source.type == DataType::Float32 && count >= kVectorWidth) {
    load_vector<4>(reinterpret_cast<const float*>(source.data) + offset, values);
    load_vector<4>(reinterpret_cast<const float*>(source.data) + offset + 4, values + 4);
  } else {
    with_pixel_type(source.type, [&](auto zero) {
#pragma unroll
      for (int i = 0; i < kVectorWidth; ++i)
        values[i] =
            i < count ? load_as<float, decltype(zero)>(source.data, offset + i * source.channel_stride) : 0;
    });
  }
  if (!source.is_transformed) return;
#pragma unroll
  for (int i = 0; i < kVectorWidth; ++i) {
    if (i < count) values[i] = source.transformed(image, channel + i, values[i]);
  }
}

/// Splits this thread's share of the inputs times `scale`, and gives the largest finite magnitude among them.
__device__ float split_all(const SplitArguments& split, float scale) {
  float largest = 0;
#pragma unroll 1
  for (int item = blockIdx.x * kBlockSize + threadIdx.x; item < split.count; item += gridDim.x * kBlockSize) {
    int image = item;
    const int octet = split.octets.split(image);
    const int column = split.columns.split(image);
    const int row = split.rows.split(image);
    int source = 0;
    while (octet >= split.first_octets[source + 1]) ++source;
    float values[kVectorWidth];
    load_octet_of(split.load.sources[source], image, row, column,
                  (octet - split.first_octets[source]) * kVectorWidth, values);

    float lows[kVectorWidth];
#pragma unroll
    for (int i = 0; i < kVectorWidth; ++i) {
      const bool is_finite = isfinite(values[i]);
      largest = fmaxf(largest, is_finite ? fabsf(values[i]) : 0);
      values[i] *= scale;
      lows[i] = is_finite ? (values[i] - __half2float(__float2half(values[i]))) * kLowHalfGain : 0;
    }
    __half* low = element<__half>(split.halves, (2 * item - octet) * kVectorWidth);
    store_vector<kVectorWidth>(low, lows);
    store_vector<kVectorWidth>(low + split.octets.value * kVectorWidth, values);
  }
  return largest;
}

/// For values that are not negative, whose bits are then ordered as they are.
__device__ float block_maximum(float value) {
  __shared__ unsigned maximum;
  if (threadIdx.x == 0) maximum = 0;
  __syncthreads();
  const unsigned of_warp = __reduce_max_sync(kAllLanes, __float_as_uint(value));
  if (threadIdx.x % kWarpSize == 0) atomicMax(&maximum, of_warp);
  __syncthreads();
  return __uint_as_float(maximum);
}

__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor)
    split_unscaled(const __grid_constant__ SplitArguments split) {
  begin_item();
  const float largest = block_maximum(split_all(split, 1));
  if (threadIdx.x == 0) split.maxima[blockIdx.x] = largest;
}

__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor)
    split_scaled(const __grid_constant__ SplitArguments split) {
  constexpr int kMinUnscaledExponent = -8;
  constexpr int kMaxShift = 60;  // With the weights' own, it must leave the factor within float32.
  const auto thread = static_cast<int>(begin_item());
  float largest = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += kBlockSize)
    largest = fmaxf(largest, split.maxima[block]);
  largest = block_maximum(largest);

  const int exponent = largest > 0 ? ilogbf(largest) : 0;
  const int shift = exponent >= kMinUnscaledExponent && exponent <= kScaledExponent
                        ? 0
                        : min(kScaledExponent - exponent, kMaxShift);
  if (thread == 0) *split.sum_factor = scalbnf(split.weight_factor, -shift);
  if (shift != 0) split_all(split, scalbnf(1, shift));
}

}  // namespace

void launch_split(const SplitArguments& arguments, const Gpu& gpu, const Stream& stream) {
  const int blocks = std::min({divide_up(arguments.count, kBlockSize),
                               gpu.multiprocessors * kBlocksPerMultiprocessor, kMaxSplitBlocks});
  launch_kernel(split_unscaled, {dim3(blocks)}, stream, arguments);
  launch_kernel(split_scaled, {dim3(blocks)}, stream, arguments);
}

}  // namespace impasto::cuda
