#include "backends/cuda/tensor_cores/cost_model.h"

#include <cmath>

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

// The cost model of the general kernel. All numbers are SM cycles, fitted as docs/cuda.md describes. They
// rank tilings well, but do not give accurate times.

/// Returns the cycles in which each warp of a warpgroup multiplies 16 pixels by an N tile, with a K of 16.
double step_cycles(const Convolution& conv, const Tiling& tiling, const Gpu& gpu) {
  if (gpu.has_wgmma) return 16 + 0.48 * tiling.columns;
  return mma_cycles(gpu, tiling.accumulation(conv, gpu)) * tiling.columns / 8;
}

/// Returns the epilogue's cycles for each accumulator of a thread. The figure for fp16 bytecode is not
/// fitted, but set between the two that are.
double epilogue_cycles(EpilogueKind epilogue) {
  return epilogue == EpilogueKind::Fp16Simple ? 8 : epilogue == EpilogueKind::Fp16Bytecode ? 14 : 58;
}

/// The cost of one split of one tile, which is a warpgroup's unit of work.
struct TileCost {
  TileCost(const Convolution& conv, const TileWork& work, const Tiling& tiling, const Gpu& gpu) {
    const double fraction = std::ceil(work.k_tiles / tiling.splits) / work.k_tiles;
    const double steps = fraction * work.steps;
    const double streamed_steps = tiling.weights_are_resident ? 0 : steps;
    const double accumulators = tiling.limits.fragments * tiling.columns / 2.0;

    const double tensor_core_cycles = steps * tiling.limits.fragments * step_cycles(conv, tiling, gpu);
    const double loading =
        fraction * (440 * work.k_tiles + 8 * work.copies + 16 * work.transforms) + 39 * streamed_steps;
    const double epilogue_cost = 240 + accumulators * epilogue_cycles(tiling.epilogue);
    const double waiting = fraction * (work.bands * (gpu.has_wgmma ? 63 : 22) +
                                       work.k_tiles * 10 / std::pow(tiling.stages - 1, 2));

    alone = tensor_core_cycles + 4.6 * (loading + epilogue_cost) + waiting;
    among_others = tensor_core_cycles + 1.5 * (loading + epilogue_cost);
    memory = 0.054 * (fraction * work.halo_bytes + streamed_steps * step_bytes(tiling.columns)) +
             10 * accumulators;
    resident_weights = 0.048 * (steps - streamed_steps) * step_bytes(tiling.columns);
  }

  double alone;             ///< The latency from start to end, with no other warpgroup to hide its stalls.
  double among_others;      ///< The cycles for which it keeps other warpgroups from the arithmetic units.
  double memory;            ///< The cycles for which it keeps other warpgroups from the L2 cache.
  double resident_weights;  ///< The cycles to load resident weights, once for each thread block.
};

/// Returns the occupancy, in thread blocks per SM.
int blocks_at_once(const Tiling& tiling, const Gpu& gpu) {
  constexpr int kReservedBytes = 1024;  // The driver reserves this much shared memory for each block.
  return std::min(tiling.max_warpgroups() / tiling.warpgroups,
                  (gpu.shared_bytes + kReservedBytes) / (tiling.shared.total + kReservedBytes));
}

/// Combines bounds that overlap, but not perfectly, with a 3-norm.
double soft_maximum(double a, double b, double c) { return std::cbrt(a * a * a + b * b * b + c * c * c); }

}  // namespace

TileWork::TileWork(const Convolution& conv, const std::vector<KTile>& all, int fragments)
    : k_tiles(static_cast<double>(all.size())) {
  const auto unused_rows =
      static_cast<int>(std::max<std::int64_t>(tile_height(fragments) - phase_rows(conv), 0));
  for (const KTile& k_tile : all) {
    steps += k_tile.steps.count();
    for (int left = k_tile.steps.rows; left > 0;) {
      const int taps = band_taps(left, k_tile.steps.row_spacing);
      bands += k_tile.steps.channel_steps * k_tile.steps.columns;
      left -= taps;
    }
    const int half8s = (k_tile.halo.rows - unused_rows) * k_tile.halo.columns << k_tile.halo.plane_shift;
    const ConvolutionSource& source = conv.sources[k_tile.halo.source];
    const int rounds = divide_up(k_tile.halo.rows - unused_rows, k_tile.halo.rows_at_once);
    // Isolated sectors of every other pixel cost as much as twice their bytes.
    const bool is_scattered = conv.columns.stride > 1 && k_tile.halo.plane_shift == 1 &&
                              source.view.shape[Channel] > 2 * kHalf8Width;
    halo_bytes += half8s * kHalf8Bytes * (is_scattered ? 2 : 1);
    copies += rounds;
    if (is_read_in_place(source) && source.is_transformed()) transforms += round_up(rounds, 3);
  }
}

double estimate_cycles(const Convolution& conv, const WeightMatrix& matrix, const TileWork& work,
                       const Tiling& tiling, const Gpu& gpu) {
  const TileCost tile(conv, work, tiling, gpu);
  const auto blocks = static_cast<double>(block_count(conv, matrix, tiling));
  const double queued = std::ceil(blocks / gpu.multiprocessors);
  const double waves = std::ceil(queued / blocks_at_once(tiling, gpu));
  const double block_tiles = divide_up(tile_count(conv, tiling.limits.fragments), tiling.blocks_per_n_tile);

  const double starting = queued * (tile.resident_weights + 170 * tiling.warpgroups);
  const double working =
      soft_maximum(waves * std::ceil(block_tiles / tiling.warpgroups) * tile.alone,
                   queued * block_tiles * tile.among_others, queued * block_tiles * tile.memory);
  if (tiling.splits == 1) return starting + working;
  const double partial_sums = static_cast<double>(conv.output.count()) * tiling.splits;
  // The split-K reduction cannot start early if the convolution leaves no registers for it.
  const bool delays_reduction = queued * tiling.warpgroups >= tiling.max_warpgroups();
  return starting + working + 6000 + partial_sums / 1100 + (delays_reduction ? 1500 : 0);
}

}  // namespace impasto::cuda
