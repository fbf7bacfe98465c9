// The second half of a convolution whose depth was split among thread blocks.
#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/stored_moments.cuh"

namespace impasto::cuda {
namespace {

constexpr int kChannels = kPlaceWidth;
constexpr int kMostThreads = 512;

struct JoinArguments {
  PartialSums partial;
  StoreArguments store;
  NormRef norm;
  int items;  ///< The pixels of all phases.
  int pixels;
  int phase_columns;
  int lane_shift;  ///< Log2 of the number of lanes that share the splits of one item.
};

/// In a fixed order, so that results repeat. All lanes of the warp take part.
__device__ void add_splits(const JoinArguments& join, int index, bool exists, float (&sums)[kChannels]) {
  constexpr int kInFlight = 4;
  const PartialSums& partial = join.partial;
  const int lanes = 1 << join.lane_shift;
#pragma unroll 1
  for (int first = threadIdx.x & (lanes - 1); exists && first < partial.splits; first += kInFlight * lanes) {
    float parts[kInFlight][kChannels] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int split = first + i * lanes;
      if (split < partial.splits)
        load_vector<kChannels>(partial.data + split * partial.split_stride + index * kChannels, parts[i]);
    }
#pragma unroll
    for (const auto& part : parts) transform(sums, part, [](float a, float b) { return a + b; });
  }
#pragma unroll 1
  for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
}

/// The grid is [four channels, share of the pixels, image]. With a norm there is one share.
__global__ void __launch_bounds__(kMostThreads, 2) join_splits(const __grid_constant__ JoinArguments join) {
  begin_item();
  const StoreArguments& store = join.store;
  const int image = blockIdx.z;
  const int first_channel = blockIdx.x * kChannels;
  StoredMoments moments(join.norm, first_channel);
#pragma unroll 1
  for (unsigned first = blockIdx.y * blockDim.x; first >> join.lane_shift < join.items;
       first += gridDim.y * blockDim.x) {
    const unsigned item = (first + threadIdx.x) >> join.lane_shift;
    const unsigned phase = item / join.pixels;
    const unsigned pixel = item % join.pixels;
    const int map = (image * store.row_phases * store.column_phases + phase) * gridDim.x + blockIdx.x;
    float values[kChannels] = {};
    add_splits(join, map * join.pixels + pixel, item < join.items, values);
    if (item >= join.items || item << join.lane_shift != first + threadIdx.x) continue;

    finish_values<kChannels>(store, image,
                             store_position(store, phase, pixel, join.phase_columns, first_channel), values);
    if (moments.is_wanted()) moments.add(values, store.output.type);
  }
  if (moments.is_wanted()) moments.store_for_block(image, join.items);
}

}  // namespace

void launch_split_join(const TileArguments& conv, const NormRef& norm, int images, const Stream& stream) {
  constexpr int kSplitsPerLane = 4;
  const int pixels = conv.phase_rows * conv.phase_columns;
  const int items = conv.store.row_phases * conv.store.column_phases * pixels;
  int lane_shift = 0;
  while (kSplitsPerLane << lane_shift < conv.partial.splits &&
         2 << lane_shift <= std::min(kWarpSize, kBlockSize / items))
    ++lane_shift;

  const bool has_norm = norm.scale != nullptr;
  const int threads =
      std::min(round_up(items << lane_shift, kWarpSize), has_norm ? kMostThreads : kBlockSize);
  const dim3 grid(conv.store.channels / kChannels, has_norm ? 1 : divide_up(items << lane_shift, threads),
                  images);
  launch_kernel(join_splits, {grid, threads}, stream,
                JoinArguments{conv.partial, conv.store, norm, items, pixels, conv.phase_columns, lane_shift});
}

}  // namespace impasto::cuda
