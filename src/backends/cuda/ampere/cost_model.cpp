// All numbers are cycles of a multiprocessor, fitted as docs/cuda.md describes.
#include "backends/cuda/ampere/cost_model.h"

#include <cmath>

namespace impasto::cuda::ampere {
namespace {

/// What a warp spends on a tile besides its products: addresses, copies and barriers.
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
  const double mmas = shape.steps * warp.accumulators() / 4.0 * (shape.has_float_sources ? 2 : 1);
  const double products = mmas * mma_cycles(gpu, accumulation_for(conv, shape, gpu));
  const double others = loop_cycles(conv, shape, schedule, work) + epilogue_cycles(conv, warp);

  // A tile's time from start to end, its share of the arithmetic units, and that of the second-level cache.
  const double alone = products + others + 380 * work.stages / std::pow(schedule.weights.stages - 1, 2);
  const double among_others = products + mmas + 0.364 * others;
  const double loads =
      work.boxes * schedule.box_rows * schedule.box_columns * (0.18 + 1.31 * schedule.box_depth) +
      0.0286 * shape.steps * schedule.warps_across * warp.panels * kPanelBytes;

  // Limits that overlap, but not perfectly, add up as cubes.
  const auto cube = [](double cycles) { return cycles * cycles * cycles; };
  const double rounds = divide_up(schedule.items(), schedule.blocks);
  const double tiles = divide_up(schedule.items(), gpu.multiprocessors);
  return 4600 + std::cbrt(cube(rounds * alone) + cube(tiles * among_others) + cube(tiles * loads) +
                          cube(memory_bytes(conv) / 1690));
}

}  // namespace impasto::cuda::ampere
