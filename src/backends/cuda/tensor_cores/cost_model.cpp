#include "backends/cuda/tensor_cores/cost_model.h"

#include <cmath>

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

// All numbers are cycles of a multiprocessor, fitted as docs/cuda.md describes. They rank tilings well, but
// are no promise of a time.

/// For each warp of a team to multiply 16 pixels by a slab, over a depth of 16.
double product_cycles(const Convolution& conv, const Tiling& tiling, const Gpu& gpu) {
  if (gpu.has_wgmma) return 16 + 0.48 * tiling.columns;
  return mma_cycles(gpu, tiling.accumulation(conv, gpu)) * tiling.columns / 8;
}

/// For each accumulator of a thread. That of a chain is set between the two that are fitted.
double storing_cycles(Finish finish) {
  return finish == Finish::Halves ? 8 : finish == Finish::HalfChains ? 14 : 58;
}

/// What one team's share of a tile costs.
struct TileCost {
  TileCost(const Convolution& conv, const TileWork& work, const Tiling& tiling, const Gpu& gpu) {
    const double share = std::ceil(work.chunks / tiling.splits) / work.chunks;
    const double steps = share * work.steps;
    const double streamed_steps = tiling.weights_are_resident ? 0 : steps;
    const double sums = tiling.limits.fragments * tiling.columns / 2.0;

    const double products = steps * tiling.limits.fragments * product_cycles(conv, tiling, gpu);
    const double loading =
        share * (440 * work.chunks + 8 * work.copies + 16 * work.transforms) + 39 * streamed_steps;
    const double storing = 240 + sums * storing_cycles(tiling.finish);
    const double waiting =
        share * (work.bands * (gpu.has_wgmma ? 63 : 22) + work.chunks * 10 / std::pow(tiling.stages - 1, 2));

    alone = products + 4.6 * (loading + storing) + waiting;
    among_others = products + 1.5 * (loading + storing);
    memory = 0.054 * (share * work.halo_bytes + streamed_steps * step_bytes(tiling.columns)) + 10 * sums;
    resident_weights = 0.048 * (steps - streamed_steps) * step_bytes(tiling.columns);
  }

  double alone;             ///< From start to end, with no other team to fill its waits.
  double among_others;      ///< That it keeps the arithmetic units from other teams.
  double memory;            ///< Likewise, the way to the second-level cache.
  double resident_weights;  ///< Once for each thread block.
};

/// How many thread blocks run on one multiprocessor at a time.
int blocks_at_once(const Tiling& tiling, const Gpu& gpu) {
  constexpr int kReservedBytes = 1024;  // By the driver, for each block.
  return std::min(tiling.most_teams() / tiling.teams,
                  (gpu.shared_bytes + kReservedBytes) / (tiling.shared.total + kReservedBytes));
}

/// Limits that overlap, but not perfectly.
double soft_maximum(double a, double b, double c) { return std::cbrt(a * a * a + b * b * b + c * c * c); }

}  // namespace

TileWork::TileWork(const Convolution& conv, const std::vector<Chunk>& all, int fragments)
    : chunks(static_cast<double>(all.size())) {
  const auto unused_rows =
      static_cast<int>(std::max<std::int64_t>(tile_height(fragments) - phase_rows(conv), 0));
  for (const Chunk& chunk : all) {
    steps += chunk.steps.count();
    for (int left = chunk.steps.rows; left > 0;) {
      const int taps = band_taps(left, chunk.steps.row_spacing);
      bands += chunk.steps.depths * chunk.steps.columns;
      left -= taps;
    }
    const int octets = (chunk.halo.rows - unused_rows) * chunk.halo.columns << chunk.halo.plane_shift;
    const ConvolutionSource& source = conv.sources[chunk.halo.source];
    const int rounds = divide_up(chunk.halo.rows - unused_rows, chunk.halo.rows_at_once);
    // Lone sectors of every other pixel cost as much as twice their bytes.
    const bool is_scattered =
        conv.columns.stride > 1 && chunk.halo.plane_shift == 1 && source.view.shape[Channel] > 2 * kOctet;
    halo_bytes += octets * kOctetBytes * (is_scattered ? 2 : 1);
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
  const double block_tiles = divide_up(tile_count(conv, tiling.limits.fragments), tiling.slab_blocks);

  const double starting = queued * (tile.resident_weights + 170 * tiling.teams);
  const double working =
      soft_maximum(waves * std::ceil(block_tiles / tiling.teams) * tile.alone,
                   queued * block_tiles * tile.among_others, queued * block_tiles * tile.memory);
  if (tiling.splits == 1) return starting + working;
  const double partial_sums = static_cast<double>(conv.output.count()) * tiling.splits;
  const bool delays_join = queued * tiling.teams >= tiling.most_teams();  // No registers are left for it.
  return starting + working + 6000 + partial_sums / 1100 + (delays_join ? 1500 : 0);
}

}  // namespace impasto::cuda
