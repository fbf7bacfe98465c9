// The tile scheduler, and the `cp.async` copies that run ahead of the MMAs.
#pragma once

#include "backends/cuda/ampere/arguments.h"
#include "backends/cuda/tensor_cores/kernel/halo.cuh"

namespace impasto::cuda::ampere {

/// The position of a work item's tile, whose warps have `Fragments` fragments each.
template <int Fragments>
struct Tile {
  __device__ Tile(const Arguments& conv, int item) {
    outputs = conv.output_tiles.divmod(item) * conv.warps_across;
    if (conv.reversed_from > 0) item = conv.reversed_from - item;
    column = conv.tiles_across.divmod(item) * kStripPixels;
    row = conv.tiles_down.divmod(item) * (2 * Fragments * kWarps >> (conv.warps_across - 1));
    image = item;
  }

  int outputs;  ///< The index of the first warp's output tile.
  int image;
  int row;  ///< The row and the column are positions within one phase.
  int column;
};

/// Keeps a per-thread constant in a register, where the compiler would recompute it in each iteration of a
/// loop.
template <class T>
__device__ inline T pinned(T value) {
  return __shfl_sync(kAllLanes, value, lane());
}

/// A thread's position in a ring buffer, which is `own_offset` bytes into the current stage.
class RingCursor {
 public:
  __device__ RingCursor(const Ring& ring, int own_offset, int stage = 0)
      : ring_(ring), offset_(stage * ring.stage_bytes) {
    extern __shared__ __align__(128) std::byte ampere_shared[];
    first_ = pinned(shared_address(ampere_shared) + ring.offset + own_offset);
  }

  __device__ SharedAddress place() const { return first_ + offset_; }

  __device__ void advance() {
    offset_ += ring_.stage_bytes;
    if (offset_ == ring_.stages * ring_.stage_bytes) offset_ = 0;
  }

 private:
  const Ring& ring_;
  SharedAddress first_;
  int offset_;
};

/// Swizzles an offset in the weights. One MMA takes the outputs 0, 1, 8, 9, 16, 17, 24 and 25 of a panel, so
/// that each lane ends up with a contiguous vector. The swizzle permutes each eight outputs so that those lie
/// in different banks.
__device__ inline int swizzled_weights(int offset) { return offset ^ (offset >> 3 & 0x60); }

/// Loads the block's pipeline stages, tile after tile. A box is loaded together with its first stage of
/// weights.
template <int Fragments, int Panels>
class Loader {
 public:
  __device__ explicit Loader(const Arguments& conv)
      : conv_(conv),
        boxes_(conv.boxes, 0),
        stages_(conv.weight_stages, swizzled_weights(threadIdx.x * kHalf8Bytes)),
        item_(conv.first_item + blockIdx.x - gridDim.x) {
    int box_row = threadIdx.x >> conv.vector_shift;
    const int box_column = conv.box_columns.divmod(box_row);
    const int vector = (threadIdx.x ^ box_column << conv.vector_shift >> 3) & ((1 << conv.vector_shift) - 1);
    own_row_ = pinned(box_row * conv.row_stride);
    own_column_ = pinned(box_column * conv.column_stride);
    own_channel_ = pinned(vector * kVectorChannels);
    own_offset_ = pinned(box_row < conv.rows_at_once ? threadIdx.x * kHalf8Bytes : conv.box_bytes);
  }

  /// Begins the next stage. A box that starts with it is copied now, and its weights are copied by
  /// `load_weights`.
  __device__ void start_stage(unsigned flags) {
    if ((flags & Band::LoadsBox) != 0) {
      if ((flags & Band::LoadsTile) != 0) start_tile();
      if (has_tile()) load_box();
    }
    weights_to_ = stages_.place();
    stages_.advance();
  }

  /// Copies `steps` k-steps of weights. It has no branch, so that its instructions can be interleaved with
  /// the MMAs.
  __device__ void load_weights(int steps) {
    const int own_steps =
        has_tile() ? steps - static_cast<int>(threadIdx.x * kHalf8Bytes / kWarpStepBytes) : 0;
    const auto copy = [&](int count, SharedAddress to, const std::byte* from) {
#pragma unroll
      for (int step = 0; step < Band::kMaxLoadedSteps; step += kStepsAtOnce)
        copy_half8_if(step < count, to + step * kWarpStepBytes, from + step * kStepBytes, kHalf8Bytes);
    };
    copy(own_steps, weights_to_, weights_);
    if constexpr (Panels == 2) {
      copy(conv_.warps_across > 1 ? own_steps : 0, weights_to_ + conv_.warp_stage_bytes,
           advanced(weights_, conv_.weights.steps, kStepBytes));
    }
    weights_to_ += steps * kWarpStepBytes;
    weights_ = advanced(weights_, steps, kStepBytes);
  }

 private:
  /// The weights that one warp reads in a k-step.
  static constexpr int kWarpStepBytes = Panels * kPanelBytes;
  static constexpr int kStepsAtOnce = kThreads * kHalf8Bytes / kWarpStepBytes;

  __device__ bool has_tile() const { return item_ < conv_.end_item; }

  __device__ void start_tile() {
    item_ += gridDim.x;
    const Tile<Fragments> tile(conv_, item_);
    const VectorPlace place(conv_.phases, tile.outputs * conv_.tile_vectors);
    image_ = tile.image;
    row_ = tile.row * conv_.row_stride + conv_.phases.row_origins[place.row_phase] + own_row_;
    column_ =
        tile.column * conv_.column_stride + conv_.phases.column_origins[place.column_phase] + own_column_;
    const int panel = tile.outputs * Panels;
    const int own = threadIdx.x * kHalf8Bytes;
    weights_ = advanced(conv_.weights.tiles, panel / 2, conv_.weights.steps * kStepBytes) +
               (panel % 2 * kPanelBytes + own / kWarpStepBytes * kStepBytes + own % kWarpStepBytes);
    segment_ = 0;
  }

  __device__ void load_box() {
    const Segment& segment = conv_.segments[segment_];
    const Source& source = conv_.sources[segment.source];
    const int column = column_ + segment.column_origin;
    const int channel = channel_step_ * kStepChannels + own_channel_;
    const bool is_inside = static_cast<unsigned>(column) < static_cast<unsigned>(conv_.input_columns);
    const unsigned rows = is_inside ? conv_.input_rows - int{column >= conv_.last_row_columns} : 0;
    const int bytes = 2 * max(min(source.channels - channel, kVectorChannels), 0);
    const int row_step = conv_.rows_at_once * conv_.row_stride;
    const int offset_step = row_step * source.image.row_stride;
    int row = row_ + segment.row_origin;
    int offset = source.image.offset(image_, row, column) + channel;
#pragma unroll 1
    for (int to = own_offset_; to < conv_.box_bytes;) {
      constexpr int kBatch = Fragments > 1 ? 3 : 2;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        copy_half8_if(to < conv_.box_bytes, boxes_.place() + to, advanced(source.image.data, offset, 2),
                      static_cast<unsigned>(row) < rows ? bytes : 0);
        to += conv_.rows_at_once * conv_.row_bytes;
        row += row_step;
        offset += offset_step;
      }
    }
    boxes_.advance();

    channel_step_ += conv_.box_channel_steps;
    if (channel_step_ < segment.channel_steps) return;
    channel_step_ = 0;
    ++segment_;
  }

  const Arguments& conv_;
  RingCursor boxes_;
  RingCursor stages_;
  // These locate the thread's first vector in any box. The offset is past the end if the thread copies
  // nothing.
  int own_row_, own_column_, own_channel_, own_offset_;

  int item_;
  // These locate the thread's first vector in the tile's first box, before a segment's origins are added.
  int image_ = 0, row_ = 0, column_ = 0;
  const std::byte* weights_ = nullptr;
  SharedAddress weights_to_ = 0;
  int segment_ = 0;  ///< The segment and the channel step are those of the next box.
  int channel_step_ = 0;
};

}  // namespace impasto::cuda::ampere
