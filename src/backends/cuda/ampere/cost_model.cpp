// The cost model of the Ampere GEMM. All numbers are SM cycles, fitted as docs/cuda.md describes.
#include "backends/cuda/ampere/cost_model.h"

#include <cmath>

namespace impasto::cuda::ampere {
namespace {

/// Returns the cycles that a warp's main loop spends on a tile besides its MMAs: addresses, copies and
/// barriers.
double loop_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule,
                   const TileWork& work) {
  const double copies = work.boxes * divide_up(schedule.box_rows, schedule.rows_at_once());
  const double moments = conv.layer_norm ? 59.0 * shape.steps * schedule.warp.fragments : 0;
  return 350 * work.boxes + 105 * work.stages + 234 * work.bands + 18 * copies + moments;
}

double epilogue_cycles(const Convolution& conv, WarpTile warp) {
  const auto instructions = static_cast<double>(conv.epilogue.instructions.size() + (conv.gate ? 1 : 0));
  return (conv.gate ? 1 : warp.panels) *
         (960 + warp.fragments * (66 + 194 * instructions + 412 * operand_maps(conv)));
}

}  // namespace

double estimate_schedule_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule,
                                const TileWork& work, const Gpu& gpu) {
  const WarpTile warp = schedule.warp;
  const double mmas = shape.steps * warp.accumulators() / 4.0 * (shape.has_fp32_sources ? 2 : 1);
  const double tensor_core_cycles = mmas * mma_cycles(gpu, accumulation_for(conv, shape, gpu));
  const double others = loop_cycles(conv, shape, schedule, work) + epilogue_cycles(conv, warp);

  // These are a tile's latency, its use of the arithmetic units, and its use of the L2 cache's bandwidth.
  const double alone =
      tensor_core_cycles + others + 380 * work.stages / std::pow(schedule.weights.stages - 1, 2);
  const double among_others = tensor_core_cycles + mmas + 0.364 * others;
  const double loads =
      work.boxes * schedule.box_rows * schedule.box_columns * (0.18 + 1.31 * schedule.box_channel_steps) +
      0.0286 * shape.steps * schedule.warps_across * warp.panels * kPanelBytes;

  // The bounds overlap, but not perfectly, so they are combined with a 3-norm.
  const auto cube = [](double cycles) { return cycles * cycles * cycles; };
  const double rounds = divide_up(schedule.items(), schedule.blocks);
  const double tiles = divide_up(schedule.items(), gpu.multiprocessors);
  return 4600 + std::cbrt(cube(rounds * alone) + cube(tiles * among_others) + cube(tiles * loads) +
                          cube(memory_bytes(conv) / 1690));
}

}  // namespace impasto::cuda::ampere
