#pragma once

#include <string>

#include "backends/cuda/gemm/gemm_shape.h"
#include "backends/cuda/hopper/arguments.h"

namespace impasto::cuda::hopper {

/// One configuration of the GEMM: its tile sizes and its pipeline stages. `Arguments` explains most members.
struct Schedule {
  int items() const {
    return item_outputs * (shares_pixels ? pixel_tiles() : divide_up(pixel_tiles(), kMmaWarpgroups));
  }
  int pixel_tiles() const { return images * tiles_down * tiles_across; }
  int box_pixel_bytes() const { return box_channel_steps * kStepChannels * 2; }
  int box_bytes() const { return box_rows * box_columns * box_pixel_bytes(); }
  int shared_bytes() const { return weights.offset + weights.stages * weights.stage_bytes; }
  /// Counts the weight stages of one tile, if a stage holds at most `max_steps` k-steps, all of one box.
  int weight_stages_of_tile(const GemmShape& shape, int max_steps) const;

  bool is_flat = false;
  bool shares_pixels = false;
  int strips = 0;
  Epilogue epilogue = Epilogue::Fp16;
  int images = 0;
  int tiles_down = 0;
  int tiles_across = 0;
  int run = 1;
  int item_outputs = 0;  ///< The number of work items that have the same pixels.
  int blocks = 0;

  int box_rows = 0;
  int box_columns = 0;
  int box_channel_steps = 0;
  int tile_boxes = 0;
  int stage_steps = 0;
  bool weights_are_resident = false;
  Ring results{};
  Ring boxes{};
  Ring weights{};

  double cycles = 0;  ///< The cost model's estimate.
};

/// Lists the schedules that the GPU can run and that might be the fastest, for one of the `gemm_forms`.
std::vector<Schedule> possible_schedules(const Convolution& conv, const GemmShape& shape, const Gpu& gpu);

/// Computes `Arguments::step_offsets`, and sets each segment's `first_offset`. Segments with the same taps
/// share their offsets.
std::vector<unsigned short> step_offsets(const GemmShape& shape, const Schedule& schedule,
                                         std::span<Segment> segments);

std::string to_string(const Schedule& schedule);

}  // namespace impasto::cuda::hopper
