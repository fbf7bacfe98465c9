// Nearly all feature maps fit fp16 without scaling. So the first kernel splits them unscaled while it finds
// their absolute maximum (amax), and the second kernel splits them again only if that was out of range. The
// epilogue of the previous layer may have done the work of the first.
#include "backends/cuda/convolution/fp16x3_split.cuh"

namespace impasto::cuda {
namespace {

constexpr int kBlocksPerMultiprocessor = 6;

__device__ void load_eight_channels(const SourceRef& source, int image, int row, int column, int channel,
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

/// Splits this thread's inputs times `scale`, and returns the maximum finite magnitude among them.
__device__ float split_all(const Fp16x3SplitArguments& split, const SplitRange& range, float scale) {
  float max_abs = 0;
#pragma unroll 1
  for (int item = blockIdx.x * kBlockSize + threadIdx.x; item < range.count; item += gridDim.x * kBlockSize) {
    int image = item;
    const int half8 = range.first + range.half8s.divmod(image);
    const int pixel = image;
    const int column = split.columns.divmod(image);
    const int row = split.rows.divmod(image);
    int source = 0;
    while (half8 >= split.source_offsets[source + 1]) ++source;
    float values[kVectorWidth];
    load_eight_channels(split.load.sources[source], image, row, column,
                        (half8 - split.source_offsets[source]) * kVectorWidth, values);
    max_abs =
        fmaxf(max_abs, store_split<kVectorWidth>(split.pixels, pixel, half8 * kVectorWidth, values, scale));
  }
  return max_abs;
}

__device__ float block_maximum(float value) {
  __shared__ float maximum;
  if (threadIdx.x == 0) maximum = 0;
  __syncthreads();
  raise_maximum(&maximum, value);
  __syncthreads();
  return maximum;
}

__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor)
    split_unscaled(const __grid_constant__ Fp16x3SplitArguments split) {
  begin_item();
  const float max_abs = block_maximum(split_all(split, split.fresh, 1));
  if (threadIdx.x == 0) split.maxima[blockIdx.x] = max_abs;
}

/// Returns the exponent of the power of two by which inputs of this amax are scaled.
__device__ int shift_for(float max_abs) {
  constexpr int kMinUnscaledExponent = -8;
  // Together with the weights' shift, this must leave the factor within fp32's range.
  constexpr int kMaxShift = 60;
  const int exponent = max_abs > 0 ? ilogbf(max_abs) : 0;
  return exponent >= kMinUnscaledExponent && exponent <= kScaledExponent
             ? 0
             : min(kScaledExponent - exponent, kMaxShift);
}

__global__ void __launch_bounds__(kBlockSize, kBlocksPerMultiprocessor)
    split_scaled(const __grid_constant__ Fp16x3SplitArguments split) {
  const auto thread = static_cast<int>(begin_item());
  const float ready_maximum = split.ready_maximum != nullptr ? *split.ready_maximum : 0;
  float max_abs = ready_maximum;
  if (split.fresh_maximum != nullptr) {
    max_abs = fmaxf(max_abs, *split.fresh_maximum);
  } else {
    for (int block = threadIdx.x; block < gridDim.x; block += kBlockSize)
      max_abs = fmaxf(max_abs, split.maxima[block]);
    max_abs = block_maximum(max_abs);
  }

  const int shift = shift_for(max_abs);
  if (thread == 0) {
    *split.accumulator_scale = scalbnf(split.weight_factor, -shift);
    if (split.maximum != nullptr) *split.maximum = max_abs;
    if (split.result_maximum != nullptr) *split.result_maximum = 0;
  }
  if (shift != 0 || shift_for(ready_maximum) != 0) split_all(split, split.all, scalbnf(1, shift));
}

}  // namespace

void launch_fp16x3_split(const Fp16x3SplitArguments& arguments, const Gpu& gpu, const Stream& stream) {
  const int blocks = std::min({divide_up(arguments.fresh.count, kBlockSize),
                               gpu.multiprocessors * kBlocksPerMultiprocessor, kMaxSplitBlocks});
  if (arguments.fresh_maximum == nullptr) launch_kernel(split_unscaled, {dim3(blocks)}, stream, arguments);
  launch_kernel(split_scaled, {dim3(blocks)}, stream, arguments);
}

}  // namespace impasto::cuda
