// The second half of a convolution whose depth was split among thread blocks.
#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/device/warp.cuh"
#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda {
namespace {

constexpr int kChannels = 4;
constexpr int kMostThreads = 1024;

struct JoinArguments {
  PartialSums partial;
  StoreArguments store;
  NormRef norm;
  int phase_rows;
  int phase_columns;
};

/// In a fixed order, so that results repeat.
__device__ void add_splits(const PartialSums& partial, int index, float (&sums)[kChannels]) {
#pragma unroll 8
  for (int split = 0; split < partial.splits; ++split) {
    const float4 part = reinterpret_cast<const float4*>(partial.data + split * partial.split_stride)[index];
    sums[0] += part.x;
    sums[1] += part.y;
    sums[2] += part.z;
    sums[3] += part.w;
  }
}

/// The grid is [four channels, share of the pixels, image]. With a norm there is one share.
__global__ void __launch_bounds__(kMostThreads) join_splits(const __grid_constant__ JoinArguments join) {
  begin_item();
  const StoreArguments& store = join.store;
  const int image = blockIdx.z;
  const int first_channel = blockIdx.x * kChannels;
  const int phases = store.row_phases * store.column_phases;
  const int pixels = join.phase_rows * join.phase_columns;
  const bool writes_factors = join.norm.scale != nullptr && threadIdx.x < kChannels;
  const NormRef::Affine wanted =
      writes_factors ? join.norm.affine(first_channel + threadIdx.x) : NormRef::Affine{};

  double moments[2 * kChannels] = {};  // Doubles hold the squares of halves with digits to spare.
  for (int item = blockIdx.y * blockDim.x + threadIdx.x; item < phases * pixels;
       item += gridDim.y * blockDim.x) {
    const int phase = item / pixels;
    const int pixel = item % pixels;
    float values[kChannels] = {};
    add_splits(join.partial, ((image * phases + phase) * gridDim.x + blockIdx.x) * pixels + pixel, values);
    const int row = pixel / join.phase_columns * store.row_phases + phase / store.column_phases;
    const int column = pixel % join.phase_columns * store.column_phases + phase % store.column_phases;
    finish_values<kChannels>(store, image, values,
                             [&](int i) { return Place{row, column, first_channel + i}; });
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      const double stored =
          store.output.type == DataType::Float16 ? __half2float(__float2half(values[i])) : values[i];
      moments[2 * i] += stored;
      moments[2 * i + 1] += stored * stored;
    }
  }
  if (join.norm.scale == nullptr) return;

  block_sum(moments);
#pragma unroll
  for (int i = 1; i < kChannels; ++i) {
    if (threadIdx.x == i) moments[0] = moments[2 * i], moments[1] = moments[2 * i + 1];
  }
  if (!writes_factors) return;
  const double share = 1.0 / (phases * pixels);
  const double mean = moments[0] * share;
  join.norm.store(std::int64_t{image} * store.channels + first_channel + threadIdx.x, wanted,
                  static_cast<float>(mean), static_cast<float>(moments[1] * share - mean * mean));
}

}  // namespace

void launch_split_join(const TileArguments& conv, const NormRef& norm, int images, const Stream& stream) {
  const int items = conv.store.row_phases * conv.store.column_phases * conv.phase_rows * conv.phase_columns;
  const bool has_norm = norm.scale != nullptr;
  const int threads = std::min(round_up(items, kWarpSize), has_norm ? kMostThreads : kBlockSize);
  const dim3 grid(conv.store.channels / kChannels, has_norm ? 1 : divide_up(items, threads), images);
  launch_kernel(join_splits, {grid, threads}, stream,
                JoinArguments{conv.partial, conv.store, norm, conv.phase_rows, conv.phase_columns});
}

}  // namespace impasto::cuda
