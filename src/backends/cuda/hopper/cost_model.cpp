// The cost model of the Hopper GEMM. All numbers are SM cycles, fitted as docs/cuda.md describes.
#include "backends/cuda/hopper/cost_model.h"

#include <cmath>

namespace impasto::cuda::hopper {
namespace {

/// Returns the cycles in which an epilogue warpgroup stores one tile.
double epilogue_cycles(const Convolution& conv, const GemmShape& shape, const Schedule& schedule) {
  const auto instructions = static_cast<double>(conv.epilogue.instructions.size() + (conv.gate ? 1 : 0));
  // One pass covers four pixels for each thread.
  const double pass = 890 + 570 * instructions + 630 * operand_maps(conv);
  switch (schedule.epilogue) {
    case Epilogue::Fp16: return divide_up(schedule.strips, shape.is_narrow(conv) ? 16 : 8) * pass;
    case Epilogue::WideFp16: return 1.4 * pass;
    default: return divide_up(schedule.strips, 4) * pass * (has_vectors(conv.output, 4) ? 1 : 4);
  }
}

/// Returns the fraction of the boxes that the TMA fills with zeros, which takes shared memory bandwidth from
/// the MMAs.
double empty_fraction(const GemmShape& shape, const Schedule& schedule) {
  double channel_steps = 0;
  for (const Segment& segment : shape.segments) channel_steps += segment.channel_steps;
  return 1 - channel_steps / (schedule.tile_boxes * schedule.box_channel_steps);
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

  // Each of these terms bounds a round, in which both MMA warpgroups finish one tile.
  const double statistics = conv.layer_norm ? 177.0 / schedule.run : 0;
  const double tensor_core_cycles =
      (shape.steps * (std::max(6.9 * schedule.strips, 65.0) + statistics) + 193 * weight_stages + 1030) *
      (boxes_ahead < 2 ? 1.065 : 1) * (1 + empty_fraction(shape, schedule) / 4);
  const double loads = box_pixels * (1.53 + 0.0104 * schedule.box_pixel_bytes()) + 0.0148 * streamed_bytes;
  const double latency =
      680 * std::max(boxes / std::max(boxes_ahead, 0.5),
                     schedule.weights_are_resident ? 0 : weight_stages / (schedule.weights.stages - 1));
  const double epilogue = epilogue_cycles(conv, shape, schedule);

  // The bounds overlap, but not perfectly, so they are combined with a 3-norm.
  const auto cube = [](double cycles) { return cycles * cycles * cycles; };
  const double rounds = divide_up(schedule.items(), schedule.blocks) * schedule.run;
  return 3800 + 0.2 * epilogue +
         std::cbrt(cube(rounds) * (cube(tensor_core_cycles) + cube(loads) + cube(latency) + cube(epilogue)) +
                   cube(memory_bytes(conv) / 1900));
}

}  // namespace impasto::cuda::hopper
