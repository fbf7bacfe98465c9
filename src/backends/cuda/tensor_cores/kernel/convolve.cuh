// The tensor-core convolution. A thread block keeps one slab, and its teams each work through tiles of it.
#pragma once

#include "backends/cuda/tensor_cores/kernel/halo.cuh"
#include "backends/cuda/tensor_cores/kernel/products.cuh"

namespace impasto::cuda {

/// What all teams of a thread block share.
struct BlockTables {
  /// Copies the tables to the start of `shared`. They are ready after the next barrier.
  __device__ BlockTables(const TileArguments& conv, std::byte* shared)
      : slab(*reinterpret_cast<Slab*>(shared)), chunks(reinterpret_cast<Chunk*>(shared + sizeof(Slab))) {
    const int first_chunk = split(conv) * conv.chunks_per_split;
    chunk_count = min(conv.chunks_per_split, conv.chunk_count - first_chunk);
    copy(&slab, conv.slabs + blockIdx.x / conv.partial.splits, sizeof(Slab));
    copy(chunks, conv.chunks + first_chunk, chunk_count * sizeof(Chunk));
    commit_copies();
    await_copies(0);
  }

  __device__ static void copy(void* to, const void* from, int bytes) {
#pragma unroll 1
    for (int at = threadIdx.x * kOctetBytes; at < bytes; at += blockDim.x * kOctetBytes) {
      copy_octet(shared_address(to) + at, static_cast<const std::byte*>(from) + at, true);
    }
  }

  /// They may be another kernel's result, so the host cannot.
  __device__ void fill_in_slopes(const TileArguments& conv) {
    const int column = threadIdx.x;
    if (column >= kWidestSlab || !conv.simple.has_slope()) return;
    const int channel = slab.place(column).channel + column % kPlaceWidth;
    float slope = conv.simple.slope;
    if (conv.simple.slope_operand >= 0 && channel < conv.store.channels) {
      const ImageRef& slopes = conv.store.operands[conv.simple.slope_operand];
      slope = load_real(slopes.data, slopes.type, slopes.offset(image(), 0, 0, channel));
    }
    slab.slopes[column] = __half_as_ushort(__float2half(slope));
  }

  __device__ SharedAddress resident_weights(const TileArguments& conv, int chunk, int columns) const {
    return shared_address(&slab) + conv.shared.weights +
           (chunks[chunk].steps.before - chunks[0].steps.before) * step_bytes(columns);
  }

  Slab& slab;
  Chunk* chunks;
  int chunk_count;
};

/// A team's way through its tiles and their chunks, and round its ring of stages.
template <int Height>
class Cursor {
 public:
  __device__ Cursor(const TileArguments& conv, int team)
      : index_(conv.first_tile + team * gridDim.y + blockIdx.y) {}

  __device__ bool is_done(const TileArguments& conv) const { return index_ >= conv.end_tile; }

  __device__ Position tile(const TileArguments& conv) const {
    std::int64_t row = index_;
    const int column = conv.tiles_across.split(row);
    return {static_cast<int>(row) * Height, column * kTileWidth};
  }

  __device__ void next_chunk(const TileArguments& conv) {
    ++chunk;
    if (++stage == conv.stages) stage = 0;
  }

  __device__ void next_tile() {
    chunk = 0;
    index_ += gridDim.y * (blockDim.x / kTeamThreads);
  }

  __device__ HaloShare halo(const TileArguments& conv, const BlockTables& tables,
                            SharedAddress address) const {
    const Position corner = tile(conv);
    return {
        conv,   tables.slab, tables.chunks[chunk].halo, corner, max(corner.row + Height - conv.phase_rows, 0),
        address};
  }

  int chunk = 0;
  int stage = 0;

 private:
  unsigned index_;
};

/// Four warps and their pipeline: `fetching_` runs all stages but one ahead of `working_`.
template <class Finisher>
class Team {
 public:
  __device__ Team(const TileArguments& conv, const BlockTables& tables)
      : conv_(conv),
        tables_(tables),
        team_(uniform(threadIdx.x / kTeamThreads)),
        fetching_(conv, team_),
        working_(conv, team_) {}

  /// Waits for the kernel's inputs, but not before it has worked out where the first of them lie.
  __device__ void fill_pipeline() {
#pragma unroll 1
    for (int stage = 1; stage < conv_.stages; ++stage) fetch([] { await_inputs(); });
    await_inputs();
  }

  __device__ void run() {
    Finisher finisher;
    if (conv_.first_tile > 0) finisher.resume(conv_, tables_.slab);
    for (; !working_.is_done(conv_); working_.next_tile()) {
      const Position first = Sums::first_pixel(working_.tile(conv_));
      const bool has_pixels = first.row < conv_.phase_rows;
      Sums sums;
      do {
        await_chunk();
        fetch([] {});
        if (has_pixels || kHasTeamProducts) multiply(sums);
        working_.next_chunk(conv_);
      } while (working_.chunk < tables_.chunk_count);
      if (has_pixels) finisher.finish_tile(conv_, tables_.slab, sums, first);
    }
    finisher.finish_all(conv_, tables_.slab);
  }

 private:
  using Sums = typename Finisher::ThreadSums;
  using TileCursor = Cursor<tile_height(Sums::kFragments)>;

  __device__ SharedAddress stage_of(const TileCursor& cursor) const {
    return shared_address(&tables_.slab) + conv_.shared.stages +
           (team_ * conv_.stages + cursor.stage) * conv_.shared.stage_bytes;
  }

  template <class BeforeReading>
  __device__ void fetch(BeforeReading before_reading) {
    if (!fetching_.is_done(conv_)) {
      const SharedAddress stage = stage_of(fetching_);
      copy_halo(conv_, fetching_.halo(conv_, tables_, stage), before_reading);
      if (!conv_.weights_are_resident) {
        copy_weights<Sums, Reads::Many>(conv_, tables_.slab, tables_.chunks[fetching_.chunk],
                                        stage + conv_.shared.halo_bytes, team_warp(), kTeamWarps);
      }
      fetching_.next_chunk(conv_);
      if (fetching_.chunk == tables_.chunk_count) fetching_.next_tile();
    }
    commit_copies();
  }

  /// The barrier also frees the stage that was worked on last.
  __device__ void await_chunk() const {
    if (conv_.sources[tables_.chunks[working_.chunk].halo.source].is_transformed) {
      const HaloShare share = working_.halo(conv_, tables_, stage_of(working_));
      const OctetFactors factors(share.source, share.channel);
      await_copies(conv_.stages - 2);
      transform_halo(conv_, share, factors);
    } else {
      await_copies(conv_.stages - 2);
    }
    if (!conv_.weights_are_resident) publish_weights();
    synchronize_team(team_);
  }

  __device__ void multiply(Sums& sums) const {
    const SharedAddress stage = stage_of(working_);
    const SharedAddress weights = conv_.weights_are_resident
                                      ? tables_.resident_weights(conv_, working_.chunk, Sums::kColumns)
                                      : stage + conv_.shared.halo_bytes;
    multiply_chunk(sums, tables_.chunks[working_.chunk], stage, weights,
                   Finisher::kReportsInfinities ? conv_.accumulation : Accumulation::Floats);
  }

  const TileArguments& conv_;
  const BlockTables& tables_;
  int team_;
  TileCursor fetching_;
  TileCursor working_;
};

/// A `Finisher` takes a thread's `ThreadSums` to memory. Unless it reports infinite ones as an overflow, they
/// must not be summed in halves.
template <class Finisher, int MostThreads>
__global__ void __launch_bounds__(MostThreads, 1) convolve(const __grid_constant__ TileArguments conv) {
  using Sums = typename Finisher::ThreadSums;
  extern __shared__ __align__(128) std::byte shared[];
  release_next_kernel();

  BlockTables tables(conv, shared);
  __syncthreads();
#pragma unroll 1
  for (int chunk = 0; conv.weights_are_resident && chunk < tables.chunk_count; ++chunk) {
    copy_weights<Sums, Reads::Once>(conv, tables.slab, tables.chunks[chunk],
                                    tables.resident_weights(conv, chunk, Sums::kColumns),
                                    threadIdx.x / kWarpSize, blockDim.x / kWarpSize);
  }
  commit_copies();

  Team<Finisher> team(conv, tables);
  team.fill_pipeline();
  warm_factors(conv);
  tables.fill_in_slopes(conv);
  await_copies(conv.stages - 1);  // The resident weights, which all teams have helped to copy.
  publish_weights();
  __syncthreads();
  team.run();
}

template <template <int, int> class Finisher, Finish Kind>
void launch_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  with_constant<1, 2, 4>(launch.fragments, [&](auto fragments) {
    with_constant<16, 32, 48, 64>(launch.columns, [&](auto columns) {
      constexpr int kFragments = decltype(fragments)::value;
      constexpr int kColumns = decltype(columns)::value;
      if constexpr (constexpr int kTeams = most_teams(kFragments, kColumns, Kind); kTeams > 0) {
        const auto kernel = convolve<Finisher<kFragments, kColumns>, kTeams * kTeamThreads>;
        grant_shared_memory(kernel, launch.shared_limit);
        launch_kernel(kernel, {launch.grid, launch.teams * kTeamThreads, launch.shared_bytes}, stream,
                      arguments);
      }
    });
  });
}

}  // namespace impasto::cuda
