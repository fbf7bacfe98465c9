// The split-K reduction of the general kernel. It adds the partial sums, applies the epilogue, and computes
// the statistics of an instance norm.
#include <cuda/atomic>

#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/stored_moments.cuh"

namespace impasto::cuda {
namespace {

constexpr int kChannels = kPlaceWidth;
constexpr int kInFlight = 8;  ///< The maximum number of splits that a lane loads at once.

struct ReductionArguments {
  SplitKWorkspace partial;
  EpilogueArguments store;
  NormRef norm;
  int items;  ///< The number of pixels in all phases.
  int pixels;
  int phase_columns;
  int lane_shift;  ///< The log2 of the number of lanes that share the splits of one item.
  double inverse_items;
};

/// Adds the partial sums in a fixed order, so that results are deterministic. All lanes of the warp must call
/// it.
template <class Stored, int InFlight>
__device__ void add_splits(const ReductionArguments& reduction, const std::byte* from, bool exists,
                           float (&sums)[kChannels]) {
  const SplitKWorkspace& partial = reduction.partial;
  const int lanes = 1 << reduction.lane_shift;
#pragma unroll 1
  for (int first = threadIdx.x & (lanes - 1); exists && first < partial.splits; first += InFlight * lanes) {
    Vector<Stored, kChannels> parts[InFlight] = {};
#pragma unroll
    for (int i = 0; i < InFlight; ++i) {
      const int split = first + i * lanes;
      if (split < partial.splits)
        parts[i] = load_whole<kChannels>(
            reinterpret_cast<const Stored*>(advanced(from, split, partial.split_bytes)));
    }
#pragma unroll
    for (const auto& part : parts) {
#pragma unroll
      for (int i = 0; i < kChannels; ++i) sums[i] += device_convert<float>(part.at[i]);
    }
  }
#pragma unroll 1
  for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
}

/// Returns the totals of the blocks that have the same channels as this one. Their ticket counter follows
/// them.
__device__ BlockTotals* totals_of_channels(const SplitKWorkspace& partial) {
  return partial.totals + (blockIdx.z * gridDim.x + blockIdx.x) * (gridDim.y + 1);
}

/// Returns, to thread 0, the number of blocks with the same channels that started before this one. The ticket
/// is not needed until the reduction is done, so the loads hide its latency.
__device__ unsigned take_ticket(const SplitKWorkspace& partial) {
  if (partial.total_count == 0 || threadIdx.x != 0) return 0;
  return atomicInc(reinterpret_cast<unsigned*>(totals_of_channels(partial) + gridDim.y), gridDim.y);
}

/// Adds the totals of the other blocks with the same channels to this block's, which are scattered over the
/// lanes as by `block_sum`. Only the block with the last ticket does so, and the others return false. CUDA
/// starts blocks in any order, but one that has a ticket is running and waits for nothing, so its totals are
/// sure to arrive. They are added in block order, which makes the result independent of the tickets.
__device__ bool gather_blocks(const SplitKWorkspace& partial, unsigned ticket, double& scattered) {
  constexpr int kAtOnce = 4;
  BlockTotals* blocks = totals_of_channels(partial);
  const auto total_of = [&](unsigned block) {
    return ::cuda::atomic_ref<std::uint64_t, ::cuda::thread_scope_device>(blocks[block].at[threadIdx.x / 4]);
  };
  const std::uint64_t own_bits = __double_as_longlong(scattered) | 1;
  if (__shfl_sync(kAllLanes, ticket, 0) + 1 < gridDim.y) {
    if (threadIdx.x % 4 == 0) total_of(blockIdx.y).store(own_bits, ::cuda::memory_order_relaxed);
    return false;
  }

  double sum = 0;
#pragma unroll 1
  for (unsigned first = threadIdx.x % 4; first < gridDim.y;) {
    double part = 0;
    bool have_arrived = true;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const unsigned block = first + 4 * i;
      std::uint64_t bits = block == blockIdx.y ? own_bits : 1;
      if (block < gridDim.y && block != blockIdx.y) bits = total_of(block).load(::cuda::memory_order_relaxed);
      have_arrived &= bits != 0;
      part += __longlong_as_double(bits - 1);
    }
    if (!have_arrived) continue;
    sum += part;
    first += 4 * kAtOnce;
  }
  scattered = warp_sum<4>(sum);
  return true;
}

/// The grid is [four channels, range of pixels, image].
template <class Stored, int InFlight>
__global__ void IMPASTO_MAX_REGISTERS(kSplitKRegisters, kSplitKThreads)
    reduce_split_k(const __grid_constant__ ReductionArguments reduction) {
  launch_dependents();
  const EpilogueArguments& store = reduction.store;
  const int image = blockIdx.z;
  const unsigned thread = blockIdx.y * blockDim.x + threadIdx.x;
  const unsigned item = thread >> reduction.lane_shift;
  const unsigned phase = item / reduction.pixels;
  const unsigned pixel = item % reduction.pixels;
  const int map = (image * store.row_phases * store.column_phases + phase) * gridDim.x + blockIdx.x;
  const OutputPatch patch =
      store_position(store, phase, pixel, reduction.phase_columns, blockIdx.x * kChannels);
  const PixelEpilogue<kChannels> result(store, image, patch);
  const std::byte* parts =
      reduction.partial.data + (map * reduction.pixels + pixel) * kChannels * sizeof(Stored);
  reduction.norm.prefetch_affine(patch.channel);

  await_inputs();
  const unsigned ticket = take_ticket(reduction.partial);
  StoredMoments<kChannels> moments(reduction.norm, patch.channel);
  float values[kChannels] = {};
  add_splits<Stored, InFlight>(reduction, parts, item < reduction.items, values);
  if (item < reduction.items && item << reduction.lane_shift == thread) {
    result.apply_and_store(store, image, values);
    if (moments.is_wanted()) moments.add(values, store.output.type);
  }
  if (!moments.is_wanted()) return;
  double scattered = moments.block_totals();
  if (threadIdx.x >= kWarpSize || (gridDim.y > 1 && !gather_blocks(reduction.partial, ticket, scattered)))
    return;
  moments.store_factors(scattered, image, reduction.inverse_items);
}

}  // namespace

void launch_split_k_reduction(const TileArguments& conv, const NormRef& norm, int images,
                              const Stream& stream) {
  const int pixels = conv.phase_rows * conv.phase_columns;
  const int items = conv.store.row_phases * conv.store.column_phases * pixels;
  int lane_shift = 0;  // Lanes share an item only while all items fit one block.
  while (kInFlight << lane_shift < conv.partial.splits &&
         2 << lane_shift <= std::min(kWarpSize, kSplitKThreads / items))
    ++lane_shift;

  const int threads = std::min(round_up(items << lane_shift, kWarpSize), kSplitKThreads);
  const dim3 grid(conv.store.channels / kChannels, divide_up(items, kSplitKThreads), images);
  const bool has_few = conv.partial.splits <= kInFlight / 2;
  const auto fp16_kernel =
      has_few ? reduce_split_k<__half, kInFlight / 2> : reduce_split_k<__half, kInFlight>;
  launch_kernel(conv.partial.type == DataType::Float16 ? fp16_kernel : reduce_split_k<float, kInFlight>,
                {grid, threads}, stream,
                ReductionArguments{conv.partial, conv.store, norm, items, pixels, conv.phase_columns,
                                   lane_shift, 1.0 / items});
}

}  // namespace impasto::cuda
