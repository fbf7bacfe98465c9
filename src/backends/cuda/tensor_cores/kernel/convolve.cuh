// The general implicit GEMM kernel. A thread block keeps one N tile, and each of its warpgroups works through
// tiles of pixels with its own `cp.async` pipeline.
#pragma once

#include "backends/cuda/tensor_cores/kernel/halo.cuh"
#include "backends/cuda/tensor_cores/kernel/mainloop.cuh"

namespace impasto::cuda {

/// The tables that all warpgroups of a thread block share.
struct BlockTables {
  /// Copies the tables to the start of `shared`. They are ready after the next barrier.
  __device__ BlockTables(const TileArguments& conv, std::byte* shared)
      : n_tile(*reinterpret_cast<NTile*>(shared)), k_tiles(reinterpret_cast<KTile*>(shared + sizeof(NTile))) {
    const int first_k_tile = split_index(conv) * conv.k_tiles_per_split;
    k_tile_count = min(conv.k_tiles_per_split, conv.k_tile_count - first_k_tile);
    copy(&n_tile, conv.n_tiles + blockIdx.x / conv.partial.splits, sizeof(NTile));
    copy(k_tiles, conv.k_tiles + first_k_tile, k_tile_count * sizeof(KTile));
    commit_copies();
    await_copies(0);
  }

  __device__ static void copy(void* to, const void* from, int bytes) {
#pragma unroll 1
    for (int at = threadIdx.x * kHalf8Bytes; at < bytes; at += blockDim.x * kHalf8Bytes) {
      copy_half8(shared_address(to) + at, static_cast<const std::byte*>(from) + at, true);
    }
  }

  /// Writes the negative slopes to the N tile. The host cannot do that, since they may be another kernel's
  /// result.
  __device__ void fill_in_slopes(const TileArguments& conv) {
    const int column = threadIdx.x;
    if (column >= kMaxNTileWidth || !conv.simple.has_slope()) return;
    const int channel = n_tile.place(column).channel + column % kPlaceWidth;
    float slope = conv.simple.slope;
    if (conv.simple.slope_operand >= 0 && channel < conv.store.channels) {
      const ImageRef& slopes = conv.store.operands[conv.simple.slope_operand];
      slope = load_as_float(slopes.data, slopes.type, slopes.offset(image(), 0, 0, channel));
    }
    n_tile.slopes[column] = __half_as_ushort(__float2half(slope));
  }

  __device__ SharedAddress resident_weights(const TileArguments& conv, int k_tile, int columns) const {
    return shared_address(&n_tile) + conv.shared.weights +
           (k_tiles[k_tile].steps.before - k_tiles[0].steps.before) * step_bytes(columns);
  }

  NTile& n_tile;
  KTile* k_tiles;
  int k_tile_count;
};

/// A warpgroup's position in its sequence of tiles and K tiles, and in its ring of stages.
template <int Height>
class PipelineCursor {
 public:
  __device__ PipelineCursor(const TileArguments& conv, int warpgroup)
      : index_(conv.first_tile + warpgroup * gridDim.y + blockIdx.y) {}

  __device__ bool is_done(const TileArguments& conv) const { return index_ >= conv.end_tile; }

  __device__ Position tile(const TileArguments& conv) const {
    std::int64_t row = index_;
    const int column = conv.tiles_across.divmod(row);
    return {static_cast<int>(row) * Height, column * kTileWidth};
  }

  __device__ void next_k_tile(const TileArguments& conv) {
    ++k_tile;
    if (++stage == conv.stages) stage = 0;
  }

  __device__ void next_tile() {
    k_tile = 0;
    index_ += gridDim.y * (blockDim.x / kWarpgroupThreads);
  }

  __device__ HaloSlice halo(const TileArguments& conv, const BlockTables& tables,
                            SharedAddress address) const {
    const Position corner = tile(conv);
    return {conv,
            tables.n_tile,
            tables.k_tiles[k_tile].halo,
            corner,
            max(corner.row + Height - conv.phase_rows, 0),
            address};
  }

  int k_tile = 0;
  int stage = 0;

 private:
  unsigned index_;
};

/// A warpgroup and its multistage pipeline, in which `fetching_` runs all stages but one ahead of `working_`.
template <class Epilogue>
class WarpgroupPipeline {
 public:
  __device__ WarpgroupPipeline(const TileArguments& conv, const BlockTables& tables)
      : conv_(conv),
        tables_(tables),
        warpgroup_(uniform(threadIdx.x / kWarpgroupThreads)),
        fetching_(conv, warpgroup_),
        working_(conv, warpgroup_) {}

  /// Starts the first copies. It waits for the kernel's inputs only after it has computed the first
  /// addresses.
  __device__ void fill_pipeline() {
#pragma unroll 1
    for (int stage = 1; stage < conv_.stages; ++stage) fetch([] { await_inputs(); });
    await_inputs();
  }

  __device__ void run() {
    Epilogue epilogue;
    if (conv_.first_tile > 0) epilogue.resume(conv_, tables_.n_tile);
    for (; !working_.is_done(conv_); working_.next_tile()) {
      const Position first = Accumulators::first_pixel(working_.tile(conv_));
      const bool has_pixels = first.row < conv_.phase_rows;
      Accumulators acc;
      do {
        await_k_tile();
        fetch([] {});
        if (has_pixels || kHasWgmma) multiply(acc);
        working_.next_k_tile(conv_);
      } while (working_.k_tile < tables_.k_tile_count);
      if (has_pixels) epilogue.run_tile(conv_, tables_.n_tile, acc, first);
    }
    epilogue.finalize(conv_, tables_.n_tile);
  }

 private:
  using Accumulators = typename Epilogue::ThreadAccumulators;
  using TileCursor = PipelineCursor<tile_height(Accumulators::kFragments)>;

  __device__ SharedAddress stage_of(const TileCursor& cursor) const {
    return shared_address(&tables_.n_tile) + conv_.shared.stages +
           (warpgroup_ * conv_.stages + cursor.stage) * conv_.shared.stage_bytes;
  }

  template <class BeforeReading>
  __device__ void fetch(BeforeReading before_reading) {
    if (!fetching_.is_done(conv_)) {
      const SharedAddress stage = stage_of(fetching_);
      copy_halo(conv_, fetching_.halo(conv_, tables_, stage), before_reading);
      if (!conv_.weights_are_resident) {
        copy_weights<Accumulators, Reads::Many>(conv_, tables_.n_tile, tables_.k_tiles[fetching_.k_tile],
                                                stage + conv_.shared.halo_bytes, warpgroup_warp(),
                                                kWarpgroupWarps);
      }
      fetching_.next_k_tile(conv_);
      if (fetching_.k_tile == tables_.k_tile_count) fetching_.next_tile();
    }
    commit_copies();
  }

  /// Waits for the current K tile and applies the prologue to it. The barrier also frees the previous stage.
  __device__ void await_k_tile() const {
    if (conv_.sources[tables_.k_tiles[working_.k_tile].halo.source].is_transformed) {
      const HaloSlice slice = working_.halo(conv_, tables_, stage_of(working_));
      const Half8ScaleShift factors(slice.source, slice.channel);
      await_copies(conv_.stages - 2);
      transform_halo(conv_, slice, factors);
    } else {
      await_copies(conv_.stages - 2);
    }
    if (!conv_.weights_are_resident) publish_weights();
    synchronize_warpgroup(warpgroup_);
  }

  __device__ void multiply(Accumulators& acc) const {
    const SharedAddress stage = stage_of(working_);
    const SharedAddress weights =
        conv_.weights_are_resident ? tables_.resident_weights(conv_, working_.k_tile, Accumulators::kColumns)
                                   : stage + conv_.shared.halo_bytes;
    multiply_k_tile(acc, tables_.k_tiles[working_.k_tile], stage, weights,
                    Epilogue::kReportsInfinities ? conv_.accumulation : Accumulation::Fp32);
  }

  const TileArguments& conv_;
  const BlockTables& tables_;
  int warpgroup_;
  TileCursor fetching_;
  TileCursor working_;
};

/// An `Epilogue` takes a thread's accumulators to global memory. Two-stage accumulation is allowed only if it
/// reports infinite accumulators as an overflow.
template <class Epilogue, int MaxThreads>
__global__ void __launch_bounds__(MaxThreads, 1) convolve(const __grid_constant__ TileArguments conv) {
  using Accumulators = typename Epilogue::ThreadAccumulators;
  extern __shared__ __align__(128) std::byte shared[];
  launch_dependents();

  BlockTables tables(conv, shared);
  __syncthreads();
#pragma unroll 1
  for (int k_tile = 0; conv.weights_are_resident && k_tile < tables.k_tile_count; ++k_tile) {
    copy_weights<Accumulators, Reads::Once>(conv, tables.n_tile, tables.k_tiles[k_tile],
                                            tables.resident_weights(conv, k_tile, Accumulators::kColumns),
                                            threadIdx.x / kWarpSize, blockDim.x / kWarpSize);
  }
  commit_copies();

  WarpgroupPipeline<Epilogue> warpgroup(conv, tables);
  warpgroup.fill_pipeline();
  prefetch_scale_shift(conv);
  tables.fill_in_slopes(conv);
  // This waits for the resident weights, which all warpgroups have helped to copy.
  await_copies(conv.stages - 1);
  publish_weights();
  __syncthreads();
  warpgroup.run();
}

template <template <int, int> class Epilogue, EpilogueKind Kind>
void launch_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  with_constant<1, 2, 4>(launch.fragments, [&](auto fragments) {
    with_constant<16, 32, 48, 64>(launch.columns, [&](auto columns) {
      constexpr int kFragments = decltype(fragments)::value;
      constexpr int kColumns = decltype(columns)::value;
      if constexpr (constexpr int kWarpgroups = max_warpgroups(kFragments, kColumns, Kind); kWarpgroups > 0) {
        const auto kernel = convolve<Epilogue<kFragments, kColumns>, kWarpgroups * kWarpgroupThreads>;
        grant_shared_memory(kernel, launch.shared_limit);
        launch_kernel(kernel, {launch.grid, launch.warpgroups * kWarpgroupThreads, launch.shared_bytes},
                      stream, arguments);
      }
    });
  });
}

}  // namespace impasto::cuda
