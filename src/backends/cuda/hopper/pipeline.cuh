// What the kernel's producer, MMA and epilogue warps share: the barriers between them, and the tile
// scheduler.
#pragma once

#include "backends/cuda/hopper/arguments.h"
#include "backends/cuda/hopper/instructions.cuh"
#include "backends/cuda/tensor_cores/kernel/accumulators.cuh"

namespace impasto::cuda::hopper {

__device__ inline SharedAddress shared_base() {
  extern __shared__ __align__(kBoxAlignment) std::byte hopper_shared[];
  return shared_address(hopper_shared);
}

enum class Buffers { Boxes, Weights, Results };

/// A producer's or a consumer's position in a ring buffer. Each stage has a full barrier and an empty
/// barrier.
template <Buffers Kind>
class RingCursor {
 public:
  __device__ explicit RingCursor(const Arguments& conv, int stage = 0)
      : ring_(Kind == Buffers::Boxes     ? conv.boxes
              : Kind == Buffers::Weights ? conv.weight_stages
                                         : conv.results),
        stage_(stage) {}

  __device__ Mbarrier full() const {
    return Mbarrier{shared_base()}[2 * kMaxStages * static_cast<int>(Kind) + stage_];
  }
  __device__ Mbarrier empty() const { return full()[kMaxStages]; }
  __device__ SharedAddress buffer() const {
    return shared_base() + ring_.offset + stage_ * ring_.stage_bytes;
  }

  __device__ int parity() const { return parity_; }
  __device__ void await_full() const { full().wait(parity_); }
  __device__ void await_empty() const { empty().wait(parity_ ^ 1); }

  __device__ void advance() {
    if (++stage_ < ring_.stages) return;
    stage_ = 0;
    next_round();
  }
  __device__ void go_back(int stages) {
    if ((stage_ -= stages) >= 0) return;
    stage_ += ring_.stages;
    next_round();
  }
  __device__ void next_round() { parity_ ^= 1; }

 private:
  const Ring& ring_;
  int stage_;
  int parity_ = 0;
};

/// Arrives once for the whole warp, since the consumers' barriers count warps.
__device__ inline void arrive_as_warp(Mbarrier barrier) {
  __syncwarp();
  if (lane() == 0) barrier.arrive();
}

/// Returns the address of a warpgroup's rstd values, one float for each pixel of its tile.
__device__ inline SharedAddress rstd_address(int warpgroup) {
  constexpr int kBytes = kMaxStripsWithNorm * kStripPixels * sizeof(float);
  static_assert(6 * kMaxStages * Mbarrier::kBytes + kMmaWarpgroups * kBytes <= kHeaderBytes);
  return shared_base() + kHeaderBytes - (warpgroup + 1) * kBytes;
}

/// One of a warpgroup's tiles in a work item. The last item's second tile may lie past the last image.
struct Tile {
  __device__ Tile(const Arguments& conv, int item, int turn, int warpgroup) {
    outputs = conv.output_tiles.divmod(item) * conv.run + turn;
    if (conv.reversed_from > 0) item = conv.reversed_from - item;
    if (conv.shares_pixels) {
      outputs = kMmaWarpgroups * outputs + warpgroup;
    } else {
      item = kMmaWarpgroups * item + warpgroup;
    }
    column = conv.tiles_across.divmod(item) * kStripPixels * (conv.is_flat ? conv.strips : 1);
    row = conv.tiles_down.divmod(item) * (conv.is_flat ? 1 : conv.strips);
    image = item;
  }

  int outputs;  ///< The index of the tile's 64 output channels.
  int image;
  int row;  ///< The row and the column are positions within one phase.
  int column;
};

template <class Function>
__device__ inline void for_each_item(const Arguments& conv, Function function) {
#pragma unroll 1
  for (int item = conv.first_item + blockIdx.x; item < conv.end_item; item += gridDim.x) function(item);
}

/// Calls `function(item, turn)` for each tile of each run.
template <class Function>
__device__ inline void for_each_tile(const Arguments& conv, Function function) {
  for_each_item(conv, [&](int item) {
#pragma unroll 1
    for (int turn = 0; turn < conv.run; ++turn) function(item, turn);
  });
}

/// Calls `function(segment, first channel step, number of k-steps)` for each box of a tile.
template <class Function>
__device__ inline void for_each_box(const Arguments& conv, Function function) {
#pragma unroll 1
  for (int index = 0; index < conv.segment_count; ++index) {
    const Segment& segment = conv.segments[index];
#pragma unroll 1
    for (int channel_step = 0; channel_step < segment.channel_steps; channel_step += conv.box_channel_steps)
      function(segment, channel_step,
               min(conv.box_channel_steps, segment.channel_steps - channel_step) * segment.tap_rows *
                   segment.tap_columns);
  }
}

}  // namespace impasto::cuda::hopper
