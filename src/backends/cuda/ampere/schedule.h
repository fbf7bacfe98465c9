#pragma once

#include <string>

#include "backends/cuda/ampere/arguments.h"
#include "backends/cuda/gemm/gemm_shape.h"

namespace impasto::cuda::ampere {

/// One configuration of the GEMM: its tile sizes and its pipeline stages. `Arguments` explains most members.
struct Schedule {
  int items() const { return output_tiles * pixel_tiles(); }
  int pixel_tiles() const { return images * tiles_down * tiles_across; }
  int strips() const { return 2 * warp.fragments * kWarps / warps_across; }
  int pixel_vectors() const { return 2 * box_channel_steps; }
  int rows_at_once() const { return kThreads / (box_columns * pixel_vectors()); }
  int row_bytes() const { return box_columns * box_channel_steps * kStepChannels * 2; }
  int box_bytes() const { return box_rows * row_bytes(); }
  int shared_bytes() const { return weights.offset + weights.stages * weights.stage_bytes; }

  WarpTile warp{};
  int warps_across = 1;
  int images = 0;
  int tiles_down = 0;
  int tiles_across = 0;
  int output_tiles = 0;
  int resident_blocks = 0;  ///< The thread blocks on each SM.
  int blocks = 0;

  int box_rows = 0;
  int box_columns = 0;
  int box_channel_steps = 0;
  int stage_steps = 0;  ///< The maximum number of k-steps in a stage.
  Ring boxes{};
  Ring weights{};

  double cycles = 0;  ///< The cost model's estimate.
};

/// Returns whether the convolution is pointwise over one row of pixels, which the kernel folds into strips.
inline bool is_flat(const Convolution& conv) {
  return conv.is_pointwise() && conv.result_rows() == 1 &&
         std::ranges::all_of(conv.operands, [](const Upsampled& operand) { return operand.upsample == 1; });
}

inline Accumulation accumulation_for(const Convolution& conv, const GemmShape& shape, const Gpu& gpu) {
  return shape.has_fp32_sources ? Accumulation::Bf16x3 : cuda::accumulation_for(conv, gpu);
}

/// Lists the schedules that the GPU can run and that might be the fastest, for one of the `gemm_forms`.
std::vector<Schedule> possible_schedules(const Convolution& conv, const GemmShape& shape, const Gpu& gpu);

std::string to_string(const Schedule& schedule);

}  // namespace impasto::cuda::ampere
