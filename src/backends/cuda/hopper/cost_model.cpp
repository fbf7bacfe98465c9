// All numbers are cycles of a multiprocessor, fitted as docs/cuda.md describes.
#include "backends/cuda/hopper/cost_model.h"

#include <cmath>

namespace impasto::cuda::hopper {
namespace {

/// For an epilogue warpgroup to store one tile.
double epilogue_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule) {
  const auto instructions = static_cast<double>(conv.epilogue.instructions.size() + (conv.gate ? 1 : 0));
  const double pass =
      890 + 570 * instructions + 630 * operand_maps(conv);  // Over four pixels for each thread.
  switch (schedule.epilogue) {
    case Epilogue::Halves: return divide_up(schedule.strips, shape.is_narrow(conv) ? 16 : 8) * pass;
    case Epilogue::WideHalves: return 1.4 * pass;
    default: return divide_up(schedule.strips, 4) * pass * (has_vectors(conv.output, 4) ? 1 : 4);
  }
}

/// The part of the boxes that the TMA fills with zeros, which takes shared memory's bandwidth from the
/// products.
double empty_share(const GemmShape& shape, const Schedule& schedule) {
  double depth = 0;
  for (const Segment& segment : shape.segments) depth += segment.depth;
  return 1 - depth / (schedule.tile_boxes * schedule.box_depth);
}

}  // namespace

double estimate_schedule_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule) {
  const double boxes = 1.0 * schedule.tile_boxes / schedule.run;
  const double box_pixels =
      boxes * schedule.box_rows * schedule.box_columns * (schedule.shares_pixels ? 1 : kMmaWarpgroups);
  const double weight_stages = schedule.weight_stages_of_tile(shape, schedule.stage_steps);
  const double streamed_bytes =
      schedule.weights_are_resident
          ? 0
          : 1.0 * shape.steps * kStepBytes * (schedule.shares_pixels ? kMmaWarpgroups : 1);
  const double boxes_ahead = schedule.boxes.stages - (schedule.run > 1 ? schedule.tile_boxes : 1);

  // Each of these bounds a round, in which both warpgroups finish a tile.
  const double statistics = conv.layer_norm ? 177.0 / schedule.run : 0;
  const double products =
      (shape.steps * (std::max(6.9 * schedule.strips, 65.0) + statistics) + 193 * weight_stages + 1030) *
      (boxes_ahead < 2 ? 1.065 : 1) * (1 + empty_share(shape, schedule) / 4);
  const double loads = box_pixels * (1.53 + 0.0104 * schedule.box_pixel_bytes()) + 0.0148 * streamed_bytes;
  const double latency =
      680 * std::max(boxes / std::max(boxes_ahead, 0.5),
                     schedule.weights_are_resident ? 0 : weight_stages / (schedule.weights.stages - 1));
  const double epilogue = epilogue_cycles(conv, shape, schedule);

  // Limits that overlap, but not perfectly, add up as cubes.
  const auto cube = [](double cycles) { return cycles * cycles * cycles; };
  const double rounds = divide_up(schedule.items(), schedule.blocks) * schedule.run;
  return 3800 + 0.2 * epilogue +
         std::cbrt(cube(rounds) * (cube(products) + cube(loads) + cube(latency) + cube(epilogue)) +
                   cube(memory_bytes(conv) / 1900));
}

}  // namespace impasto::cuda::hopper
