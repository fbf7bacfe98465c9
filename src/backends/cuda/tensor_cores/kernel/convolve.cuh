// The tensor-core convolution. A thread block keeps one slab, and its teams each work through tiles of it.
#pragma once

#include "backends/cuda/tensor_cores/kernel/float_stores.cuh"
#include "backends/cuda/tensor_cores/kernel/halo.cuh"
#include "backends/cuda/tensor_cores/kernel/products.cuh"
#include "backends/cuda/tensor_cores/kernel/statistics.cuh"

namespace impasto::cuda {

/// What all teams of a thread block share.
struct BlockTables {
  /// Copies the tables to the start of `shared`. They are ready after the next barrier.
  __device__ BlockTables(const TileArguments& conv, std::byte* shared)
      : slab(*reinterpret_cast<Slab*>(shared)),
        chunks(reinterpret_cast<Chunk*>(shared + sizeof(Slab))),
        split(blockIdx.x % conv.partial.splits) {
    const int first_chunk = split * conv.chunks_per_split;
    chunk_count = min(conv.chunks_per_split, conv.chunk_count - first_chunk);
    copy(&slab, conv.slabs + blockIdx.x / conv.partial.splits, sizeof(Slab));
    copy(chunks, conv.chunks + first_chunk, chunk_count * sizeof(Chunk));
    commit_copies();
    await_copies(0);
  }

  __device__ static void copy(void* to, const void* from, int bytes) {
    for (int at = threadIdx.x * kOctetBytes; at < bytes; at += blockDim.x * kOctetBytes) {
      copy_octet(shared_address(to) + at, static_cast<const std::byte*>(from) + at, true);
    }
  }

  /// The bias counts once among the splits, and the slopes may be another kernel's result.
  __device__ void complete(const TileArguments& conv) {
    const int column = threadIdx.x;
    if (column >= kWidestSlab) return;
    if (split > 0) slab.bias[column] = 0;
    float slope = conv.simple.slope;
    if (conv.simple.slope_operand >= 0 && slab.places[column].channel < conv.store.channels) {
      const ImageRef& slopes = conv.store.operands[conv.simple.slope_operand];
      slope = load_real(slopes.data, slopes.type, slopes.offset(image(), 0, 0, slab.places[column].channel));
    }
    slab.slopes[column] = __half_as_ushort(__float2half(slope));
  }

  template <class Sums>
  __device__ SharedAddress resident_weights(const TileArguments& conv, int chunk) const {
    return shared_address(&slab) + conv.shared.weights +
           (chunks[chunk].steps.before - chunks[0].steps.before) * step_bytes(Sums::kColumns);
  }

  Slab& slab;
  Chunk* chunks;
  int split;
  int chunk_count;
};

/// A team's way through its tiles and their chunks, and round its ring of stages.
template <class Sums>
class Cursor {
 public:
  static constexpr int kHeight = tile_height(Sums::kFragments);

  __device__ Cursor(const TileArguments& conv, int team)
      : index_(conv.first_tile + team * gridDim.y + blockIdx.y) {
    locate(conv);
  }

  __device__ bool is_done(const TileArguments& conv) const { return index_ >= conv.end_tile; }

  __device__ void advance(const TileArguments& conv, const BlockTables& tables) {
    if (++stage == conv.stages) stage = 0;
    if (++chunk < tables.chunk_count) return;
    chunk = 0;
    index_ += gridDim.y * (blockDim.x / kTeamThreads);
    locate(conv);
  }

  __device__ HaloShare halo(const TileArguments& conv, const BlockTables& tables,
                            SharedAddress address) const {
    return {
        conv,   tables.slab, tables.chunks[chunk].halo, tile, max(tile.row + kHeight - conv.phase_rows, 0),
        address};
  }

  Position tile;
  int chunk = 0;
  int stage = 0;

 private:
  __device__ void locate(const TileArguments& conv) {
    const int row = static_cast<unsigned>(index_) / static_cast<unsigned>(conv.tiles_across);
    tile = {row * kHeight, (index_ - row * conv.tiles_across) * kTileWidth};
  }

  int index_;
};

/// Four warps and their pipeline: `fetching` runs all stages but one ahead of `working`.
template <class Sums>
class Team {
 public:
  __device__ Team(const TileArguments& conv, const BlockTables& tables)
      : conv_(conv),
        tables_(tables),
        team_(threadIdx.x / kTeamThreads),
        fetching_(conv, team_),
        working_(conv, team_) {}

  /// The first turns only fetch, which fills the pipeline. One loop does both, to hold the loaders once.
  __device__ void run() {
    Sums sums{};
    WarpMoments<Sums> moments;
    for (int turn = 1 - conv_.stages; turn <= 0 || !working_.is_done(conv_); turn = min(turn + 1, 1)) {
      if (turn == 0) {
        await_block();
        sums.start(tables_.slab);
      }
      const bool works = turn >= 0 && !working_.is_done(conv_);
      if (works) await_chunk();
      fetch();
      if (!works) continue;

      const Position first = Sums::first_pixel(working_.tile);
      if (first.row < conv_.phase_rows) {
        multiply(sums);
        if (working_.chunk == tables_.chunk_count - 1) {
          finish(sums, first, moments);
          sums.start(
              tables_.slab);  // Here and not with the next tile, so that `finish` may reuse the registers.
        }
      }
      working_.advance(conv_, tables_);
    }
    if (conv_.moments != nullptr) moments.store(conv_, tables_.slab);
  }

 private:
  __device__ SharedAddress stage_of(const Cursor<Sums>& cursor) const {
    return shared_address(&tables_.slab) + conv_.shared.stages +
           (team_ * conv_.stages + cursor.stage) * conv_.shared.stage_bytes;
  }

  /// For the resident weights, which all teams have helped to copy.
  __device__ void await_block() const {
    await_copies(conv_.stages - 1);
    __syncthreads();
  }

  __device__ void fetch() {
    if (!fetching_.is_done(conv_)) {
      const Chunk& chunk = tables_.chunks[fetching_.chunk];
      const SharedAddress stage = stage_of(fetching_);
      if (!conv_.weights_are_resident)
        copy_weights<Sums>(conv_, tables_.slab, chunk, stage + conv_.shared.halo_bytes, team_warp(),
                           kTeamWarps);
      const HaloShare share = fetching_.halo(conv_, tables_, stage);
      if (can_copy(share.source, chunk.halo)) {
        copy_halo(conv_, share);
      } else {
        gather_halo(conv_, share, chunk.halo.pair_distance);
      }
      fetching_.advance(conv_, tables_);
    }
    commit_copies();
  }

  /// The barrier also frees the stage that was worked on last.
  __device__ void await_chunk() const {
    const Halo& halo = tables_.chunks[working_.chunk].halo;
    const SourceRef& source = conv_.load.sources[halo.source];
    if (source.is_transformed && can_copy(source, halo)) {
      const HaloShare share = working_.halo(conv_, tables_, stage_of(working_));
      const OctetTransform transform(source, share.channel, kOctet);
      await_copies(conv_.stages - 2);
      transform_halo(conv_, share, transform);
    } else {
      await_copies(conv_.stages - 2);
    }
    synchronize_team(team_);
  }

  __device__ void multiply(Sums& sums) const {
    const SharedAddress stage = stage_of(working_);
    const SharedAddress weights = conv_.weights_are_resident
                                      ? tables_.resident_weights<Sums>(conv_, working_.chunk)
                                      : stage + conv_.shared.halo_bytes;
    multiply_chunk(sums, tables_.chunks[working_.chunk], stage, weights);
  }

  __device__ void finish(Sums& sums, Position first, WarpMoments<Sums>& moments) const {
    if (conv_.partial.data != nullptr)
      return store_partial_sums(conv_, tables_.slab, sums, first, tables_.split);
    if (!conv_.is_simple) return interpret_and_store(conv_, tables_.slab, sums, first);
    HalfTile<Sums> tile(conv_, tables_.slab, sums, first);
    tile.apply(conv_.simple);
    if (conv_.max_pool) tile.pool();
    tile.store();
    if (conv_.moments != nullptr) moments.add(conv_, tile, first);
  }

  const TileArguments& conv_;
  const BlockTables& tables_;
  int team_;
  Cursor<Sums> fetching_;
  Cursor<Sums> working_;
};

template <int Fragments, int Columns>
__global__ void __launch_bounds__(most_teams(Fragments, Columns) * kTeamThreads, 1)
    convolve(const __grid_constant__ TileArguments conv) {
  using ThreadSums = Sums<Fragments, Columns>;
  extern __shared__ __align__(128) std::byte shared[];
  release_next_kernel();

  BlockTables tables(conv, shared);
  __syncthreads();
  for (int chunk = 0; conv.weights_are_resident && chunk < tables.chunk_count; ++chunk) {
    copy_weights<ThreadSums>(conv, tables.slab, tables.chunks[chunk],
                             tables.resident_weights<ThreadSums>(conv, chunk), threadIdx.x / kWarpSize,
                             blockDim.x / kWarpSize);
  }
  commit_copies();

  await_inputs();
  tables.complete(conv);
  Team<ThreadSums>(conv, tables).run();
}

template <int Columns>
void launch_tiles(const TileLaunch& launch, const TileArguments& arguments, const Stream& stream) {
  const auto kernel = launch.fragments == 4   ? convolve<4, Columns>
                      : launch.fragments == 2 ? convolve<2, Columns>
                                              : convolve<1, Columns>;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, launch.shared_limit),
        "granting shared memory");
  launch_kernel(kernel, {launch.grid, launch.teams * kTeamThreads, arguments.shared.total}, stream,
                arguments);
}

}  // namespace impasto::cuda
