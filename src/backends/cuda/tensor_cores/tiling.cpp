#include "backends/cuda/tensor_cores/tiling.h"

#include <fmt/format.h>

#include <map>

#include "backends/cuda/tensor_cores/cost_model.h"

namespace impasto::cuda {
namespace {

constexpr int kSharedAlignment = 128;

/// The largest parts that a thread block holds, when the chunks are dealt out to splits.
struct Footprint {
  Footprint(const std::vector<Chunk>& all, int splits)
      : chunks(divide_up(static_cast<int>(all.size()), splits)) {
    for (int index = 0; index < std::ssize(all); ++index) {
      const Chunk& chunk = all[index];
      halo_bytes = std::max(halo_bytes, round_up(chunk.halo.bytes(), kSharedAlignment));
      chunk_steps = std::max(chunk_steps, chunk.steps.count());
      steps = std::max(steps,
                       chunk.steps.before + chunk.steps.count() - all[index - index % chunks].steps.before);
    }
  }

  int chunks;
  int halo_bytes = 0;
  int chunk_steps = 0;
  int steps = 0;
};

SharedLayout lay_out(const Footprint& footprint, const Tiling& tiling) {
  SharedLayout layout{.halo_bytes = footprint.halo_bytes};
  layout.weights =
      round_up(static_cast<int>(sizeof(Slab) + footprint.chunks * sizeof(Chunk)), kSharedAlignment);
  layout.stages =
      layout.weights + (tiling.weights_are_resident ? footprint.steps * step_bytes(tiling.columns) : 0);
  layout.stage_bytes = layout.halo_bytes +
                       (tiling.weights_are_resident ? 0 : footprint.chunk_steps * step_bytes(tiling.columns));
  layout.total = layout.stages + tiling.teams * tiling.stages * layout.stage_bytes;
  return layout;
}

/// A float32 result keeps its digits, unless only the halves can do the job.
Finish finish_of(const Convolution& conv, int columns) {
  const int run = static_cast<int>(order_for(columns).run);
  if (conv.sum_factor || (conv.output.type == DataType::Float32 && !conv.max_pool && !conv.norm))
    return Finish::Floats;
  if (as_simple_epilogue(conv, run)) return Finish::Halves;
  return runs_in_halves(conv, run) ? Finish::HalfChains : Finish::Floats;
}

/// Goes through the choices from the outside in; each function settles some members of the tiling.
class Search {
 public:
  Search(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu)
      : conv_(conv), matrix_(matrix), gpu_(gpu) {
    for (int columns = 16; columns <= kWidestSlab; columns += 16)
      whole_finishes_[columns] = finish_of(conv, columns);
  }

  std::vector<Tiling> run() {
    for (const int fragments : {1, 2, 4}) {
      if (fragments > 1 && tile_height(fragments / 2) >= phase_rows(conv_)) break;
      std::size_t wider_count = 0;
      for (const int planes : {8, 4, 2}) {
        const std::size_t count = try_chunks({fragments, planes, kLongSpan}, wider_count);
        if (count != wider_count) try_chunks({fragments, planes, kShortSpan}, count);
        wider_count = count;
      }
    }
    return std::move(found_);
  }

 private:
  static constexpr int kLongSpan = 10;
  static constexpr int kShortSpan = 2;

  /// Gives the number of chunks. If that is `known_count`, the limits have changed nothing.
  std::size_t try_chunks(const ChunkLimits& limits, std::size_t known_count) {
    const std::vector<Chunk> chunks = cut_into_chunks(conv_, matrix_, limits);
    const auto count = static_cast<int>(chunks.size());
    if (chunks.size() == known_count) return known_count;
    const TileWork work(conv_, chunks, limits.fragments);
    for (int wanted = 1; wanted <= count && (wanted == 1 || can_split(limits, wanted)); wanted *= 2) {
      const int splits = divide_up(count, divide_up(count, wanted));
      const Footprint footprint(chunks, splits);
      for (int columns = 16; columns <= std::min(kWidestSlab, matrix_.block_width); columns += 16) {
        try_teams({.limits = limits,
                   .columns = columns,
                   .splits = splits,
                   .finish = splits > 1 ? Finish::Halves : whole_finishes_[columns]},
                  footprint, work);
      }
    }
    return chunks.size();
  }

  /// Splits are for maps that are too small to fill the GPU.
  bool can_split(const ChunkLimits& limits, int splits) const {
    const bool has_whole_phases = conv_.result_rows() % conv_.rows.phases() == 0 &&
                                  conv_.result_columns() % conv_.columns.phases() == 0;
    const std::int64_t tiles =
        conv_.output.shape[Batch] * tile_count(conv_, limits.fragments) * slab_count(matrix_, kWidestSlab);
    return !conv_.max_pool && !conv_.sum_factor && conv_.output_channels() % kVectorWidth == 0 &&
           has_whole_phases && tiles * splits <= 4LL * gpu_.multiprocessors;
  }

  void try_teams(Tiling tiling, const Footprint& footprint, const TileWork& work) {
    const int tiles = tile_count(conv_, tiling.limits.fragments);
    const std::int64_t slabs =
        conv_.output.shape[Batch] * slab_count(matrix_, tiling.columns) * tiling.splits;
    tiling.slab_blocks = static_cast<int>(std::clamp<std::int64_t>(gpu_.multiprocessors / slabs, 1, tiles));
    const int block_tiles = divide_up(tiles, tiling.slab_blocks);
    for (tiling.teams = 1; tiling.teams <= std::min(tiling.most_teams(), block_tiles); ++tiling.teams) {
      const int turns = divide_up(block_tiles, tiling.teams) * footprint.chunks;
      for (const bool is_resident : {true, false}) {
        tiling.weights_are_resident = is_resident;
        try_stages(tiling, turns, footprint, work);
      }
    }
  }

  void try_stages(Tiling tiling, int turns, const Footprint& footprint, const TileWork& work) {
    for (const int stages : {2, 3, kMaxStages}) {
      if (tiling.stages > turns && stages > 2) return;
      tiling.stages = std::min(stages, turns + 1);
      tiling.shared = lay_out(footprint, tiling);
      if (tiling.shared.total > gpu_.shared_bytes) return;
      tiling.cycles = estimate_cycles(conv_, matrix_, work, tiling, gpu_);
      found_.push_back(tiling);
    }
  }

  const Convolution& conv_;
  const WeightMatrix& matrix_;
  const Gpu& gpu_;
  std::map<int, Finish> whole_finishes_;  ///< By the slab's columns, where the depth is not split.
  std::vector<Tiling> found_;
};

}  // namespace

std::vector<Tiling> possible_tilings(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu) {
  return Search(conv, matrix, gpu).run();
}

std::string to_string(const Tiling& tiling) {
  return fmt::format("{}x{}x{}, {} teams of {} stages{}{}{}",
                     tile_height(tiling.limits.fragments) * kTileWidth, tiling.columns,
                     tiling.limits.planes * kOctet, tiling.teams, tiling.stages,
                     tiling.weights_are_resident ? "" : ", streamed",
                     tiling.splits > 1 ? fmt::format(", {} splits", tiling.splits) : "",
                     tiling.finish == Finish::Floats ? ", fp32 epilogue" : "");
}

}  // namespace impasto::cuda
