#include "backends/cuda/tensor_cores/tiling.h"

#include <fmt/format.h>

#include <map>

#include "backends/cuda/tensor_cores/cost_model.h"

namespace impasto::cuda {
namespace {

constexpr int kSharedAlignment = 128;

/// The maximum sizes that a thread block must hold, when the K tiles are divided among the splits.
struct Footprint {
  Footprint(const std::vector<KTile>& all, int splits)
      : k_tiles(divide_up(static_cast<int>(all.size()), splits)) {
    for (int index = 0; index < std::ssize(all); ++index) {
      const KTile& k_tile = all[index];
      halo_bytes = std::max(halo_bytes, round_up(k_tile.halo.bytes(), kSharedAlignment));
      k_tile_steps = std::max(k_tile_steps, k_tile.steps.count());
      steps = std::max(
          steps, k_tile.steps.before + k_tile.steps.count() - all[index - index % k_tiles].steps.before);
    }
  }

  int k_tiles;
  int halo_bytes = 0;
  int k_tile_steps = 0;
  int steps = 0;
};

SharedLayout lay_out(const Footprint& footprint, const Tiling& tiling) {
  SharedLayout layout{.halo_bytes = footprint.halo_bytes};
  layout.weights =
      round_up(static_cast<int>(sizeof(NTile) + footprint.k_tiles * sizeof(KTile)), kSharedAlignment);
  layout.stages =
      layout.weights + (tiling.weights_are_resident ? footprint.steps * step_bytes(tiling.columns) : 0);
  layout.stage_bytes =
      layout.halo_bytes +
      (tiling.weights_are_resident ? 0 : footprint.k_tile_steps * step_bytes(tiling.columns));
  layout.total = layout.stages + tiling.warpgroups * tiling.stages * layout.stage_bytes;
  return layout;
}

/// Chooses the epilogue. An fp32 output gets the fp32 one, unless pooling or statistics need the fp16 one.
EpilogueKind epilogue_kind_of(const Convolution& conv, int columns) {
  const int run = static_cast<int>(order_for(columns).run);
  if (conv.accumulator_scale || (conv.output.type == DataType::Float32 && !conv.max_pool && !conv.norm))
    return EpilogueKind::Fp32;
  if (as_simple_epilogue(conv, run)) return EpilogueKind::Fp16Simple;
  return runs_in_fp16(conv, run) ? EpilogueKind::Fp16Bytecode : EpilogueKind::Fp32;
}

/// Enumerates the tilings. Each function fixes some members of the tiling and calls the next.
class Search {
 public:
  Search(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu)
      : conv_(conv), matrix_(matrix), gpu_(gpu) {
    for (int columns = 16; columns <= kMaxNTileWidth; columns += 16)
      unsplit_epilogues_[columns] = epilogue_kind_of(conv, columns);
  }

  std::vector<Tiling> run() {
    for (const int fragments : {1, 2, 4}) {
      if (fragments > 1 && tile_height(fragments / 2) >= phase_rows(conv_)) break;
      std::size_t wider_count = 0;
      for (const int planes : {8, 4, 2}) {
        const std::size_t count = try_k_tiles({fragments, planes, kLongSpan}, wider_count);
        if (count != wider_count) try_k_tiles({fragments, planes, kShortSpan}, count);
        wider_count = count;
      }
    }
    return std::move(found_);
  }

 private:
  static constexpr int kLongSpan = 10;
  static constexpr int kShortSpan = 2;

  /// Tries these limits and returns the number of K tiles. If that is `known_count`, the limits have changed
  /// nothing.
  std::size_t try_k_tiles(const KTileLimits& limits, std::size_t known_count) {
    const std::vector<KTile> k_tiles = make_k_tiles(conv_, matrix_, limits);
    const auto count = static_cast<int>(k_tiles.size());
    if (k_tiles.size() == known_count) return known_count;
    const TileWork work(conv_, k_tiles, limits.fragments);
    for (int wanted = 1; wanted <= count && (wanted == 1 || can_split(limits, wanted)); wanted *= 2) {
      const int splits = divide_up(count, divide_up(count, wanted));
      const Footprint footprint(k_tiles, splits);
      for (int columns = 16; columns <= std::min(kMaxNTileWidth, matrix_.block_width); columns += 16) {
        try_warpgroups({.limits = limits,
                        .columns = columns,
                        .splits = splits,
                        .epilogue = splits > 1 ? EpilogueKind::Fp16Simple : unsplit_epilogues_[columns]},
                       footprint, work);
      }
    }
    return k_tiles.size();
  }

  /// Returns whether split-K applies. It is for feature maps that are too small to fill the GPU.
  bool can_split(const KTileLimits& limits, int splits) const {
    const bool has_whole_phases = conv_.result_rows() % conv_.rows.phases() == 0 &&
                                  conv_.result_columns() % conv_.columns.phases() == 0;
    const std::int64_t tiles = conv_.output.shape[Batch] * tile_count(conv_, limits.fragments) *
                               n_tile_count(matrix_, kMaxNTileWidth);
    return !conv_.max_pool && !conv_.accumulator_scale && conv_.output_channels() % kVectorWidth == 0 &&
           has_whole_phases && tiles * splits <= 4LL * gpu_.multiprocessors;
  }

  void try_warpgroups(Tiling tiling, const Footprint& footprint, const TileWork& work) {
    const int tiles = tile_count(conv_, tiling.limits.fragments);
    const std::int64_t n_tiles =
        conv_.output.shape[Batch] * n_tile_count(matrix_, tiling.columns) * tiling.splits;
    tiling.blocks_per_n_tile =
        static_cast<int>(std::clamp<std::int64_t>(gpu_.multiprocessors / n_tiles, 1, tiles));
    const int block_tiles = divide_up(tiles, tiling.blocks_per_n_tile);
    for (tiling.warpgroups = 1; tiling.warpgroups <= std::min(tiling.max_warpgroups(), block_tiles);
         ++tiling.warpgroups) {
      const int turns = divide_up(block_tiles, tiling.warpgroups) * footprint.k_tiles;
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
  /// The epilogue without split-K, for each width of the N tile.
  std::map<int, EpilogueKind> unsplit_epilogues_;
  std::vector<Tiling> found_;
};

}  // namespace

std::vector<Tiling> possible_tilings(const Convolution& conv, const WeightMatrix& matrix, const Gpu& gpu) {
  return Search(conv, matrix, gpu).run();
}

std::string to_string(const Tiling& tiling) {
  return fmt::format("{}x{}x{}, {} warpgroups of {} stages{}{}{}",
                     tile_height(tiling.limits.fragments) * kTileWidth, tiling.columns,
                     tiling.limits.planes * kHalf8Width, tiling.warpgroups, tiling.stages,
                     tiling.weights_are_resident ? "" : ", streamed",
                     tiling.splits > 1 ? fmt::format(", split-K {}", tiling.splits) : "",
                     tiling.epilogue == EpilogueKind::Fp32 ? ", fp32 epilogue" : "");
}

}  // namespace impasto::cuda
