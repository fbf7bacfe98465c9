// A persistent, warp-specialised implicit GEMM. Two threads feed rings of input boxes and of weights through
// the TMA, two warpgroups multiply, and two more apply the epilogue to the tiles that those have left in
// shared memory.
#include "backends/cuda/hopper/arguments.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "backends/cuda/hopper/tile_stores.cuh"
#else
#include "backends/cuda/device/launch.cuh"
#endif

namespace impasto::cuda::hopper {
namespace {

constexpr int kThreads = 640;  ///< Five warpgroups.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ void load_boxes(const Arguments& conv) {
  for (int source = 0; source <= conv.segments[conv.segment_count - 1].source; ++source)
    prefetch_tensor_map(conv.sources[source]);
  RingCursor<Buffers::Boxes> ring(conv);
  // The corners of both warpgroups' boxes are found once for each item.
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
    for_each_box(conv, [&](const Segment& segment, int depth, int /*steps*/) {
      ring.await_empty();
      ring.full().expect(boxes * conv.box_bytes);
#pragma unroll
      for (int box = 0; box < kMmaWarpgroups; ++box) {
        if (box >= boxes) break;
        copy_box(ring.buffer() + box * (conv.boxes.stage_bytes / kMmaWarpgroups),
                 conv.sources[segment.source], corners[box].z, corners[box].y + segment.row_origin,
                 corners[box].x + segment.column_origin, depth * kStepChannels, ring.full());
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
    for_each_box(conv, [&](const Segment& /*segment*/, int /*depth*/, int steps) {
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

/// The moments of one pixel's channels, for a layer norm. The weights have taken in the rest of it.
class PixelMoments {
 public:
  /// Each thread starts at another vector of its pixel, and so in other banks.
  __device__ void add(const Arguments& conv, SharedAddress box) {
    const int vectors = 2 * conv.box_depth;
    const int pixel = min(team_thread(), conv.strips * kStripPixels - 1) * vectors * kOctetBytes;
    const auto read = [&](int vector) {
      return load_octet(box + pixel + ((vector ^ pixel >> 7) & (vectors - 1)) * kOctetBytes);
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

  __device__ float inverse_deviation(const Arguments& conv) const {
    return conv.norm.inverse(even_sum_ + odd_sum_, even_squares_ + odd_squares_);
  }

 private:
  float even_sum_ = 0, odd_sum_ = 0, even_squares_ = 0, odd_squares_ = 0;
};

/// A tile's accumulators, in `Parts` instructions of `Strips` strips each.
template <int Parts, int Strips>
class Accumulators {
 public:
  static constexpr bool kAllowsNorm = Parts * Strips <= kMaxStripsWithNorm;

  __device__ void start_step(const Arguments& conv, MatrixDescriptor weights, MatrixDescriptor pixels,
                             int adds) {
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      start_mma(sums_[part], weights, pixels + part * Strips * conv.strip_bytes, adds);
  }

  __device__ void pin_all() {
#pragma unroll
    for (auto& part : sums_) pin(part);
  }

  /// Leaves `sum * factor(strip) + bias` in shared memory as [pixel, output]. A pixel's vectors are swizzled
  /// by its place in the strip.
  template <class Factor>
  __device__ void store(SharedAddress results, float2 bias, Factor factor) const {
    const int vector = 2 * team_warp() + lane() / 8 % 2;
    const SharedAddress to = results + (lane() / 16 * kStripPixels + lane() % 8) * kResultPixelBytes +
                             (vector ^ lane() % 8) * kOctetBytes;
    const auto pairs = [&](int strip) {
      const float* sums = &sums_[strip / Strips][strip % Strips * 4];
      const float2 by = factor(strip);
      return uint2{bits_of(__floats2half2_rn(sums[0] * by.x + bias.x, sums[1] * by.y + bias.x)),
                   bits_of(__floats2half2_rn(sums[2] * by.x + bias.y, sums[3] * by.y + bias.y))};
    };
#pragma unroll
    for (int strip = 0; strip < Parts * Strips; strip += 2) {
      const uint2 first = pairs(strip);
      const uint2 second = pairs(strip + 1);
      store_transposed_matrices(to + strip * kStripPixels * kResultPixelBytes,
                                {first.x, first.y, second.x, second.y});
    }
  }

  /// Leaves `sum * factor` there as floats, on top of the bias or of what earlier stretches have left.
  __device__ void flush(SharedAddress results, float factor, float2 bias, bool is_first) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const SharedAddress first =
          results + float_offset(lane() % kQuadLanes * 2 + i % 2, team_warp() * 16 + i / 2 * 8 + quad());
      constexpr int kBatch = 4;
#pragma unroll
      for (int strip = 0; strip < Parts * Strips; strip += kBatch) {
        const auto place = [&](int j) { return first + (strip + j) * kStripPixels * kFloatPixelBytes; };
        float totals[kBatch];
#pragma unroll
        for (int j = 0; j < kBatch; ++j)
          totals[j] = !is_first ? load_float(place(j)) : i < 2 ? bias.x : bias.y;
#pragma unroll
        for (int j = 0; j < kBatch; ++j) {
          const float sum = sums_[strip / Strips][(strip % Strips + j) * 4 + i];
          store_word(place(j), __float_as_uint(sum * factor + totals[j]));
        }
      }
    }
  }

 private:
  float sums_[Parts][4 * Strips] = {};
};

template <bool HasFloatResults, class Sums>
__device__ __forceinline__ void multiply_tiles(const Arguments& conv, int warpgroup) {
  RingCursor<Buffers::Boxes> boxes(conv);
  RingCursor<Buffers::Weights> weights(conv);
  RingCursor<Buffers::Results> results(conv, warpgroup);
  const int box_offset = conv.shares_pixels ? 0 : warpgroup * (conv.boxes.stage_bytes / kMmaWarpgroups);
  const int weight_offset = conv.shares_pixels ? warpgroup * conv.stage_steps * kStepBytes : 0;
  const bool has_norm = !HasFloatResults && Sums::kAllowsNorm && conv.norm.divides;

  float sum_factor = 1;
  if (HasFloatResults && conv.float_store.sum_factor != nullptr) {
    await_inputs();
    sum_factor = *conv.float_store.sum_factor;
  }

  for_each_tile(conv, [&](int item, int turn) {
    const float* biases = conv.weights.bias + Tile(conv, item, turn, warpgroup).outputs * kTileOutputs +
                          team_warp() * 16 + quad();
    const float2 bias{biases[0], biases[8]};
    Sums sums;
    PixelMoments moments;
    bool is_flushed = false;
    int steps_done = 0;
    int next_flush = conv.first_flush;
    if (turn > 0) boxes.go_back(conv.tile_boxes);
    for_each_box(conv, [&](const Segment& segment, int /*depth*/, int steps) {
      const SharedAddress box = boxes.buffer() + box_offset;
      const auto pixels =
          MatrixDescriptor::swizzled(box, conv.box_depth * kStepChannels * 2, conv.strip_bytes);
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
            sums.start_step(conv, tile, pixels + conv.step_offsets[step] * kOctetBytes,
                            !HasFloatResults || i > 0 || !is_flushed);
          is_flushed = false;
          commit_mmas();
        };
        weights.full().wait(conv.weights_are_resident ? 0 : weights.parity());
        sums.pin_all();
#pragma unroll 1
        while (step + 4 <= end) start_steps(4);
#pragma unroll 1
        while (step < end) start_steps(1);
        if (has_norm && turn == 0 && steps <= conv.stage_steps) moments.add(conv, box);
        await_mmas();
        sums.pin_all();
        if (!conv.weights_are_resident) arrive_as_warp(weights.empty());
      }
      if (turn + 1 == conv.run) arrive_as_warp(boxes.empty());
      boxes.advance();
      if constexpr (HasFloatResults) {
        if (steps_done < next_flush && steps_done < conv.weights.steps) return;
        results.await_empty();
        sums.flush(results.buffer(), sum_factor, bias, next_flush == conv.first_flush);
        is_flushed = true;
        next_flush = steps_done + kFlushSteps;
      }
    });

    if (!HasFloatResults) results.await_empty();
    if (has_norm) {
      const SharedAddress factors = norm_factors(warpgroup);
      if (turn == 0) {
        store_word(factors + team_thread() * sizeof(float), __float_as_uint(moments.inverse_deviation(conv)));
        synchronize_team(warpgroup);
      }
      sums.store(results.buffer(), bias, [own = factors + lane() % kQuadLanes * sizeof(float2)](int strip) {
        return load_two_floats(own + strip * kStripPixels * sizeof(float));
      });
    } else if (!HasFloatResults) {
      sums.store(results.buffer(), bias, [](int /*strip*/) { return float2{1, 1}; });
    }
    arrive_as_warp(results.full());
    results.next_round();
  });
}

template <class TileStore>
__device__ void store_tiles(const Arguments& conv, int warpgroup) {
  await_inputs();
  RingCursor<Buffers::Results> results(conv, warpgroup);
  for_each_tile(conv, [&](int item, int turn) {
    TileStore store(conv, item, turn, warpgroup);
    results.await_full();
    store.run(results.buffer());
    arrive_as_warp(results.empty());
    results.next_round();
  });
}

/// A warp initialises one barrier at a time, so all warps share the work.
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
  release_next_kernel();
  initialize<Buffers::Boxes>(conv, conv.boxes, 1, kMmaWarpgroups * kWarpgroupWarps);
  initialize<Buffers::Weights>(conv, conv.weight_stages, 1, kMmaWarpgroups * kWarpgroupWarps);
  initialize<Buffers::Results>(conv, conv.results, kWarpgroupWarps, kWarpgroupWarps);
  publish_barriers();
  __syncthreads();

  // The block has 96 registers for each thread. One instruction's accumulators must fit those, so large tiles
  // take two.
  const int warpgroup = uniform(threadIdx.x / kWarpgroupThreads);
  if (warpgroup < kMmaWarpgroups) {
    grow_registers<Kind == Epilogue::Halves ? 152 : Kind == Epilogue::WideHalves ? 104 : 128>();
    constexpr bool kFloats = Kind == Epilogue::Floats;
    if (conv.strips == 12) return multiply_tiles<kFloats, Accumulators<1, 12>>(conv, warpgroup);
    if (conv.strips == 16) return multiply_tiles<kFloats, Accumulators<1, 16>>(conv, warpgroup);
    if constexpr (Kind != Epilogue::WideHalves) {
      if (conv.strips == 8) return multiply_tiles<kFloats, Accumulators<1, 8>>(conv, warpgroup);
      if (conv.strips == 24) return multiply_tiles<kFloats, Accumulators<2, 12>>(conv, warpgroup);
    }
    if constexpr (Kind == Epilogue::Halves) multiply_tiles<false, Accumulators<2, 15>>(conv, warpgroup);
  } else if (warpgroup == kMmaWarpgroups) {
    shrink_registers<32>();
    if (team_thread() == 0) load_boxes(conv);
    if (team_thread() == kWarpSize) load_weights(conv);
  } else if constexpr (Kind == Epilogue::Halves) {
    shrink_registers<72>();
    store_tiles<HalfTileStore<4>>(conv, warpgroup - kMmaWarpgroups - 1);
  } else if constexpr (Kind == Epilogue::WideHalves) {
    grow_registers<120>();
    store_tiles<HalfTileStore<8>>(conv, warpgroup - kMmaWarpgroups - 1);
  } else {
    store_tiles<FloatTileStore>(conv, warpgroup - kMmaWarpgroups - 1);
  }
#endif
}

}  // namespace

void launch_gemm(const Arguments& arguments, Epilogue epilogue, int blocks, int shared_bytes,
                 int shared_limit, const Stream& stream) {
  const auto kernel = epilogue == Epilogue::Halves       ? gemm<Epilogue::Halves>
                      : epilogue == Epilogue::WideHalves ? gemm<Epilogue::WideHalves>
                                                         : gemm<Epilogue::Floats>;
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, {dim3(blocks), kThreads, shared_bytes}, stream, arguments);
}

}  // namespace impasto::cuda::hopper
