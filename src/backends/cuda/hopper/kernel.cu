// A persistent, warp-specialised implicit GEMM. Two producer threads fill ring buffers of input boxes and of
// weights through the TMA, two warpgroups issue `wgmma`, and two more apply the epilogue to the tiles that
// those leave in shared memory.
#include "backends/cuda/hopper/arguments.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "backends/cuda/hopper/epilogue.cuh"
#else
#include "backends/cuda/device/launch.cuh"
#endif

namespace impasto::cuda::hopper {
namespace {

constexpr int kThreads = 640;  ///< A block has five warpgroups.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ void load_boxes(const Arguments& conv) {
  for (int source = 0; source <= conv.segments[conv.segment_count - 1].source; ++source)
    prefetch_tensor_map(conv.sources[source]);
  RingCursor<Buffers::Boxes> ring(conv);
  // The corners of both warpgroups' boxes are computed once for each item.
  const int boxes = conv.shares_pixels ? 1 : kMmaWarpgroups;
  const auto corner = [&](int item, int warpgroup) {
    const Tile tile(conv, item, 0, warpgroup);
    const VectorPlace place(conv.phases, tile.outputs * conv.tile_vectors);
    return int3{tile.column * conv.column_stride + conv.phases.column_origins[place.column_phase],
                tile.row * conv.row_stride + conv.phases.row_origins[place.row_phase], tile.image};
  };
  for_each_item(conv, [&](int item) {
    const int3 corners[] = {corner(item, 0), corner(item, boxes - 1)};
    await_inputs();
    for_each_box(conv, [&](const Segment& segment, int channel_step, int /*steps*/) {
      ring.await_empty();
      ring.full().expect(boxes * conv.box_bytes);
#pragma unroll
      for (int box = 0; box < kMmaWarpgroups; ++box) {
        if (box >= boxes) break;
        copy_box(ring.buffer() + box * (conv.boxes.stage_bytes / kMmaWarpgroups),
                 conv.sources[segment.source], corners[box].z, corners[box].y + segment.row_origin,
                 corners[box].x + segment.column_origin, channel_step * kStepChannels,
                 conv.reads_once ? Reads::Once : Reads::Many, ring.full());
      }
      ring.advance();
    });
  });
}

__device__ void load_weights(const Arguments& conv) {
  if (conv.weights.are_computed) await_inputs();
  RingCursor<Buffers::Weights> ring(conv);
  for_each_tile(conv, [&](int item, int turn) {
    if (conv.weights_are_resident && item >= conv.first_item + gridDim.x) return;
    const int tile_bytes = conv.weights.steps * kStepBytes;
    const std::byte* from = advanced(conv.weights.tiles, Tile(conv, item, turn, 0).outputs, tile_bytes);
    for_each_box(conv, [&](const Segment& /*segment*/, int /*channel_step*/, int steps) {
#pragma unroll 1
      for (; steps > 0; steps -= conv.stage_steps, ring.advance()) {
        const int bytes = min(steps, conv.stage_steps) * kStepBytes;
        ring.await_empty();
        ring.full().expect(conv.shares_pixels ? kMmaWarpgroups * bytes : bytes);
        copy_bytes(ring.buffer(), from, bytes, ring.full());
        if (conv.shares_pixels)
          copy_bytes(ring.buffer() + conv.stage_steps * kStepBytes, from + tile_bytes, bytes, ring.full());
        from += bytes;
      }
    });
  });
}

/// Accumulates the moments of one pixel's channels for a layer norm, the rest of which is folded into the
/// weights.
class PixelMoments {
 public:
  /// Adds a box's channels. Each thread starts at a different vector of its pixel, which avoids bank
  /// conflicts.
  __device__ void add(const Arguments& conv, SharedAddress box) {
    const int vectors = 2 * conv.box_channel_steps;
    const int pixel = min(warpgroup_thread(), conv.strips * kStripPixels - 1) * vectors * kHalf8Bytes;
    const auto read = [&](int vector) {
      return load_half8(box + pixel + ((vector ^ pixel >> 7) & (vectors - 1)) * kHalf8Bytes);
    };
    uint4 first = read(0);
    uint4 second = read(1);
#pragma unroll 1
    for (int vector = 2; vector <= vectors; vector += 2) {
      const unsigned words[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
      first = read(vector);
      second = read(vector + 1);
#pragma unroll
      for (const unsigned bits : words) {
        const float2 pair = __half22float2(as_pair(bits));
        even_sum_ += pair.x;
        odd_sum_ += pair.y;
        even_squares_ += pair.x * pair.x;
        odd_squares_ += pair.y * pair.y;
      }
    }
  }

  __device__ float rstd(const Arguments& conv) const {
    return conv.norm.rstd(even_sum_ + odd_sum_, even_squares_ + odd_squares_);
  }

 private:
  float even_sum_ = 0, odd_sum_ = 0, even_squares_ = 0, odd_squares_ = 0;
};

/// A tile's accumulators, for `Parts` `wgmma` instructions of `Strips` strips each.
template <int Parts, int Strips>
class WgmmaAccumulators {
 public:
  static constexpr bool kAllowsNorm = Parts * Strips <= kMaxStripsWithNorm;

  __device__ void start_step(const Arguments& conv, MatrixDescriptor weights, MatrixDescriptor pixels,
                             int adds) {
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      start_mma(acc_[part], weights, pixels + part * Strips * conv.strip_bytes, adds);
  }

  __device__ void pin_all() {
#pragma unroll
    for (auto& part : acc_) pin(part);
  }

  /// Writes `accumulator * factor(strip) + bias` to shared memory in fp16, as [pixel, output]. A pixel's
  /// vectors are swizzled by its position in the strip.
  template <class Factor>
  __device__ void store(SharedAddress results, float2 bias, Factor factor) const {
    const int vector = 2 * warpgroup_warp() + lane() / 8 % 2;
    const SharedAddress to = results + (lane() / 16 * kStripPixels + lane() % 8) * kResultPixelBytes +
                             (vector ^ lane() % 8) * kHalf8Bytes;
    const auto pairs = [&](int strip) {
      const float* acc = &acc_[strip / Strips][strip % Strips * 4];
      const float2 by = factor(strip);
      return uint2{bits_of(__floats2half2_rn(acc[0] * by.x + bias.x, acc[1] * by.y + bias.x)),
                   bits_of(__floats2half2_rn(acc[2] * by.x + bias.y, acc[3] * by.y + bias.y))};
    };
#pragma unroll
    for (int strip = 0; strip < Parts * Strips; strip += 2) {
      const uint2 first = pairs(strip);
      const uint2 second = pairs(strip + 1);
      store_transposed_matrices(to + strip * kStripPixels * kResultPixelBytes,
                                {first.x, first.y, second.x, second.y});
    }
  }

  /// Adds `accumulator * factor` to the fp32 results in shared memory. The first flush adds it to the bias.
  __device__ void flush(SharedAddress results, float factor, float2 bias, bool is_first) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const SharedAddress first =
          results + fp32_offset(lane() % kQuadLanes * 2 + i % 2, warpgroup_warp() * 16 + i / 2 * 8 + quad());
      constexpr int kBatch = 4;
#pragma unroll
      for (int strip = 0; strip < Parts * Strips; strip += kBatch) {
        const auto place = [&](int j) { return first + (strip + j) * kStripPixels * kFp32PixelBytes; };
        float totals[kBatch];
#pragma unroll
        for (int j = 0; j < kBatch; ++j)
          totals[j] = !is_first ? load_shared_float(place(j)) : i < 2 ? bias.x : bias.y;
#pragma unroll
        for (int j = 0; j < kBatch; ++j) {
          const float sum = acc_[strip / Strips][(strip % Strips + j) * 4 + i];
          store_word(place(j), __float_as_uint(sum * factor + totals[j]));
        }
      }
    }
  }

 private:
  float acc_[Parts][4 * Strips] = {};
};

template <bool HasFp32Epilogue, class Accumulators>
__device__ __forceinline__ void multiply_tiles(const Arguments& conv, int warpgroup) {
  RingCursor<Buffers::Boxes> boxes(conv);
  RingCursor<Buffers::Weights> weights(conv);
  RingCursor<Buffers::Results> results(conv, warpgroup);
  const int box_offset = conv.shares_pixels ? 0 : warpgroup * (conv.boxes.stage_bytes / kMmaWarpgroups);
  const int weight_offset = conv.shares_pixels ? warpgroup * conv.stage_steps * kStepBytes : 0;
  const bool has_norm = !HasFp32Epilogue && Accumulators::kAllowsNorm && conv.norm.is_enabled;

  float accumulator_scale = 1;
  if (HasFp32Epilogue && conv.fp32_store.accumulator_scale != nullptr) {
    await_inputs();
    accumulator_scale = *conv.fp32_store.accumulator_scale;
  }

  for_each_tile(conv, [&](int item, int turn) {
    const float* biases = conv.weights.bias + Tile(conv, item, turn, warpgroup).outputs * kTileOutputs +
                          warpgroup_warp() * 16 + quad();
    const float2 bias{biases[0], biases[8]};
    Accumulators acc;
    PixelMoments moments;
    bool is_flushed = false;
    int steps_done = 0;
    int next_flush = conv.first_flush;
    if (turn > 0) boxes.go_back(conv.tile_boxes);
    for_each_box(conv, [&](const Segment& segment, int /*channel_step*/, int steps) {
      const SharedAddress box = boxes.buffer() + box_offset;
      const auto pixels =
          MatrixDescriptor::swizzled(box, conv.box_channel_steps * kStepChannels * 2, conv.strip_bytes);
      int step = segment.first_offset;
      steps_done += steps;
      boxes.await_full();
#pragma unroll 1
      for (; steps > 0; steps -= conv.stage_steps, weights.advance()) {
        auto tile = MatrixDescriptor::packed(weights.buffer() + weight_offset);
        const int end = step + min(steps, conv.stage_steps);
        const auto start_steps = [&](int count) {
          begin_mmas();
#pragma unroll
          for (int i = 0; i < count; ++i, ++step, tile = tile + kStepBytes)
            acc.start_step(conv, tile, pixels + conv.step_offsets[step] * kHalf8Bytes,
                           !HasFp32Epilogue || i > 0 || !is_flushed);
          is_flushed = false;
          commit_mmas();
        };
        weights.full().wait(conv.weights_are_resident ? 0 : weights.parity());
        acc.pin_all();
#pragma unroll 1
        while (step + 4 <= end) start_steps(4);
#pragma unroll 1
        while (step < end) start_steps(1);
        if (has_norm && turn == 0 && steps <= conv.stage_steps) moments.add(conv, box);
        await_mmas();
        acc.pin_all();
        if (!conv.weights_are_resident) arrive_as_warp(weights.empty());
      }
      if (turn + 1 == conv.run) arrive_as_warp(boxes.empty());
      boxes.advance();
      if constexpr (HasFp32Epilogue) {
        if (steps_done < next_flush && steps_done < conv.weights.steps) return;
        results.await_empty();
        acc.flush(results.buffer(), accumulator_scale, bias, next_flush == conv.first_flush);
        is_flushed = true;
        next_flush = steps_done + kFlushSteps;
      }
    });

    if (!HasFp32Epilogue) results.await_empty();
    if (has_norm) {
      const SharedAddress factors = rstd_address(warpgroup);
      if (turn == 0) {
        store_word(factors + warpgroup_thread() * sizeof(float), __float_as_uint(moments.rstd(conv)));
        synchronize_warpgroup(warpgroup);
      }
      acc.store(results.buffer(), bias, [own = factors + lane() % kQuadLanes * sizeof(float2)](int strip) {
        return load_shared_float2(own + strip * kStripPixels * sizeof(float));
      });
    } else if (!HasFp32Epilogue) {
      acc.store(results.buffer(), bias, [](int /*strip*/) { return float2{1, 1}; });
    }
    arrive_as_warp(results.full());
    results.next_round();
  });
}

template <class TileEpilogue>
__device__ void store_tiles(const Arguments& conv, int warpgroup) {
  await_inputs();
  RingCursor<Buffers::Results> results(conv, warpgroup);
  for_each_tile(conv, [&](int item, int turn) {
    TileEpilogue epilogue(conv, item, turn, warpgroup);
    results.await_full();
    epilogue.run(results.buffer());
    arrive_as_warp(results.empty());
    results.next_round();
  });
}

/// Initialises a ring's barriers. A warp can only do one at a time, so all warps share the work.
template <Buffers Kind>
__device__ void initialize(const Arguments& conv, const Ring& ring, int producers, int consumers) {
#pragma unroll 1
  for (int stage = uniform(threadIdx.x / kWarpSize); stage < ring.stages; stage += kThreads / kWarpSize) {
    if (lane() > 0) continue;
    const RingCursor<Kind> cursor(conv, stage);
    cursor.full().initialize(producers);
    cursor.empty().initialize(consumers);
  }
}

#endif

template <Epilogue Kind>
__global__ void __launch_bounds__(kThreads, 1) gemm(const __grid_constant__ Arguments conv) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  launch_dependents();
  initialize<Buffers::Boxes>(conv, conv.boxes, 1, kMmaWarpgroups * kWarpgroupWarps);
  initialize<Buffers::Weights>(conv, conv.weight_stages, 1, kMmaWarpgroups * kWarpgroupWarps);
  initialize<Buffers::Results>(conv, conv.results, kWarpgroupWarps, kWarpgroupWarps);
  publish_barriers();
  __syncthreads();

  // The block is launched with 96 registers per thread. The accumulators of one `wgmma` must fit those, so
  // large tiles take two instructions.
  const int warpgroup = uniform(threadIdx.x / kWarpgroupThreads);
  if (warpgroup < kMmaWarpgroups) {
    grow_registers<Kind == Epilogue::Fp16 ? 152 : Kind == Epilogue::WideFp16 ? 104 : 128>();
    constexpr bool kIsFp32 = Kind == Epilogue::Fp32;
    if (conv.strips == 12) return multiply_tiles<kIsFp32, WgmmaAccumulators<1, 12>>(conv, warpgroup);
    if (conv.strips == 16) return multiply_tiles<kIsFp32, WgmmaAccumulators<1, 16>>(conv, warpgroup);
    if constexpr (Kind != Epilogue::WideFp16) {
      if (conv.strips == 8) return multiply_tiles<kIsFp32, WgmmaAccumulators<1, 8>>(conv, warpgroup);
      if (conv.strips == 24) return multiply_tiles<kIsFp32, WgmmaAccumulators<2, 12>>(conv, warpgroup);
    }
    if constexpr (Kind == Epilogue::Fp16) multiply_tiles<false, WgmmaAccumulators<2, 15>>(conv, warpgroup);
  } else if (warpgroup == kMmaWarpgroups) {
    shrink_registers<32>();
    if (warpgroup_thread() == 0) load_boxes(conv);
    if (warpgroup_thread() == kWarpSize) load_weights(conv);
  } else if constexpr (Kind == Epilogue::Fp16) {
    shrink_registers<72>();
    store_tiles<Fp16TileEpilogue<4>>(conv, warpgroup - kMmaWarpgroups - 1);
  } else if constexpr (Kind == Epilogue::WideFp16) {
    grow_registers<120>();
    store_tiles<Fp16TileEpilogue<8>>(conv, warpgroup - kMmaWarpgroups - 1);
  } else {
    store_tiles<Fp32TileEpilogue>(conv, warpgroup - kMmaWarpgroups - 1);
  }
#endif
}

}  // namespace

void launch_gemm(const Arguments& arguments, Epilogue epilogue, int blocks, int shared_bytes,
                 int shared_limit, const Stream& stream) {
  const auto kernel = epilogue == Epilogue::Fp16       ? gemm<Epilogue::Fp16>
                      : epilogue == Epilogue::WideFp16 ? gemm<Epilogue::WideFp16>
                                                       : gemm<Epilogue::Fp32>;
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, {dim3(blocks), kThreads, shared_bytes}, stream, arguments);
}

}  // namespace impasto::cuda::hopper
