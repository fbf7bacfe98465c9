// The second half of a convolution whose depth was split among thread blocks.
#include <cuda/atomic>

#include "backends/cuda/convolution/epilogue.cuh"
#include "backends/cuda/tensor_cores/kernel/stored_moments.cuh"

namespace impasto::cuda {
namespace {

constexpr int kChannels = kPlaceWidth;
constexpr int kInFlight = 8;  ///< Splits that a lane reads at once.

struct JoinArguments {
  PartialSums partial;
  StoreArguments store;
  NormRef norm;
  int items;  ///< The pixels of all phases.
  int pixels;
  int phase_columns;
  int lane_shift;  ///< Log2 of the number of lanes that share the splits of one item.
  double item_share;
};

/// In a fixed order, so that results repeat. All lanes of the warp take part.
__device__ void add_splits(const JoinArguments& join, int index, bool exists, float (&sums)[kChannels]) {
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

/// Takes a block's totals, as `block_sum` deals them out, and adds those of the other blocks of its channels.
/// That falls to the block that arrives last, so it is false for the rest. The order of the sum is fixed.
__device__ bool gather_blocks(const PartialSums& partial, double& dealt) {
  const unsigned map = blockIdx.z * gridDim.x + blockIdx.x;
  BlockTotals* blocks = partial.totals + map * gridDim.y;
  const unsigned value = threadIdx.x / 4;
  if (threadIdx.x % 4 == 0) blocks[blockIdx.y].at[value] = dealt;
  __syncwarp();
  unsigned earlier = 0;
  if (threadIdx.x == 0)
    earlier = ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device>(partial.arrivals[map])
                  .fetch_add(1, ::cuda::memory_order_acq_rel);
  __syncwarp();
  if (__shfl_sync(kAllLanes, earlier, 0) + 1 < gridDim.y) return false;

  double sum = 0;
#pragma unroll 4
  for (unsigned block = threadIdx.x % 4; block < gridDim.y; block += 4)
    sum += __ldcg(&blocks[block].at[value]);
  dealt = warp_sum<4>(sum);
  return true;
}

/// The grid is [four channels, share of the pixels, image].
__global__ void __launch_bounds__(kJoinThreads, 4) join_splits(const __grid_constant__ JoinArguments join) {
  release_next_kernel();
  const StoreArguments& store = join.store;
  const int image = blockIdx.z;
  const unsigned thread = blockIdx.y * blockDim.x + threadIdx.x;
  const unsigned item = thread >> join.lane_shift;
  const unsigned phase = item / join.pixels;
  const unsigned pixel = item % join.pixels;
  const int map = (image * store.row_phases * store.column_phases + phase) * gridDim.x + blockIdx.x;
  const Patch patch = store_position(store, phase, pixel, join.phase_columns, blockIdx.x * kChannels);

  await_inputs();
  StoredMoments moments(join.norm, patch.channel);
  float values[kChannels] = {};
  add_splits(join, map * join.pixels + pixel, item < join.items, values);
  if (item < join.items && item << join.lane_shift == thread) {
    finish_values<kChannels>(store, image, patch, values);
    if (moments.is_wanted()) moments.add(values, store.output.type);
  }
  if (!moments.is_wanted()) return;
  double dealt = moments.block_totals();
  if (threadIdx.x >= kWarpSize || (gridDim.y > 1 && !gather_blocks(join.partial, dealt))) return;
  moments.store_factors(dealt, image, join.item_share);
}

}  // namespace

void launch_split_join(const TileArguments& conv, const NormRef& norm, int images, const Stream& stream) {
  const int pixels = conv.phase_rows * conv.phase_columns;
  const int items = conv.store.row_phases * conv.store.column_phases * pixels;
  int lane_shift = 0;  // Only within one block.
  while (kInFlight << lane_shift < conv.partial.splits &&
         2 << lane_shift <= std::min(kWarpSize, kJoinThreads / items))
    ++lane_shift;

  const int threads = std::min(round_up(items << lane_shift, kWarpSize), kJoinThreads);
  const dim3 grid(conv.store.channels / kChannels, divide_up(items, kJoinThreads), images);
  launch_kernel(join_splits, {grid, threads}, stream,
                JoinArguments{conv.partial, conv.store, norm, items, pixels, conv.phase_columns, lane_shift,
                              1.0 / items});
}

}  // namespace impasto::cuda
