#include "backends/cuda/tensor_cores/cost_model.h"

#include <cmath>

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

/// Cycles between the products of one warp: cards for the data centre sum in float32 at twice or four times
/// the rate.
double cycles_per_product(const Gpu& gpu) {
  if (gpu.has_wgmma) return 4.2;
  if (gpu.capability == 80) return 8;
  return gpu.capability == 90 || gpu.capability == 100 ? 6.2 : 32;
}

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
      pixel_loads += chunk.steps.depths * chunk.steps.columns * (fragments + taps - 1);
      left -= taps;
    }
    const int octets = (chunk.halo.rows - unused_rows) * chunk.halo.columns << chunk.halo.plane_shift;
    const ConvolutionSource& source = conv.sources[chunk.halo.source];
    const int rounds = divide_up(chunk.halo.rows - unused_rows, chunk.halo.rows_at_once);
    halo_bytes += octets * kOctetBytes;
    copies += rounds;
    if (is_read_in_place(source) && source.is_transformed()) transforms += round_up(rounds, 3);
  }
}

int blocks_at_once(const Tiling& tiling, const Gpu& gpu) {
  constexpr int kReservedBytes = 1024;  // By the driver, for each block.
  return std::min(tiling.most_teams() / tiling.teams,
                  (gpu.shared_bytes + kReservedBytes) / (tiling.shared.total + kReservedBytes));
}

double estimate_cycles(const Convolution& conv, const WeightMatrix& matrix, const TileWork& work,
                       const Tiling& tiling, const Gpu& gpu) {
  const int fragments = tiling.limits.fragments;
  const double share = std::ceil(work.chunks / tiling.splits) / work.chunks;
  const double steps = work.steps * share;
  const double weight_bytes = steps * step_bytes(tiling.columns);
  const double streamed_bytes = tiling.weights_are_resident ? 0 : weight_bytes;
  const double sums = fragments * tiling.columns / 2.0;
  const bool is_simple = tiling.finish == Finish::Halves;

  const double products = steps * sums / 4 * cycles_per_product(gpu);
  const double instructions = share * (150 * work.chunks + 8 * work.copies + 30 * work.transforms) +
                              streamed_bytes / 200 + 100 + sums * (is_simple ? conv.norm ? 8 : 3 : 40);
  const double shared_cycles = 16 * (share * work.pixel_loads + steps * tiling.columns / 16) +
                               (share * work.halo_bytes + streamed_bytes) / 128;
  const double memory_cycles = (share * work.halo_bytes + streamed_bytes + sums * 256) / 24;
  const double alone = std::max(products + 3 * instructions + share * (40 * work.bands),
                                share * work.chunks * 1400 / (tiling.stages - 1));

  const double blocks = static_cast<double>(conv.output.shape[Batch]) * slab_count(matrix, tiling.columns) *
                        tiling.splits * tiling.slab_blocks;
  const double queued = std::ceil(blocks / gpu.multiprocessors);
  const double waves = std::ceil(queued / blocks_at_once(tiling, gpu));
  const double block_tiles = divide_up(tile_count(conv, fragments), tiling.slab_blocks);
  const double latency = waves * (2000 + std::ceil(block_tiles / tiling.teams) * alone);
  const double throughput =
      queued * block_tiles *
      std::max({products + 0.5 * instructions, 1.2 * instructions, shared_cycles, memory_cycles});
  const double joining =
      tiling.splits == 1
          ? 0
          : (conv.norm ? 500 : 3500) + static_cast<double>(conv.output.count()) * tiling.splits / 400;
  return std::cbrt(latency * latency * latency + throughput * throughput * throughput) +
         queued * (weight_bytes - streamed_bytes) / 32 + joining;
}

}  // namespace impasto::cuda
