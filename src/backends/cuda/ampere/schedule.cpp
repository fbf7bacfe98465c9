#include "backends/cuda/ampere/schedule.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "backends/cuda/ampere/cost_model.h"

namespace impasto::cuda::ampere {
namespace {

/// Enumerates the schedules. Each function fixes some members of the schedule and calls the next.
class Search {
 public:
  Search(const Convolution& conv, const GemmShape& shape, const Gpu& gpu)
      : conv_(conv), shape_(shape), gpu_(gpu) {}

  std::vector<Schedule> run() {
    for (const WarpTile warp : kWarpTiles) {
      if (shape_.has_fp32_sources && warp.accumulators() > kMaxFp32Accumulators) continue;
      if (warp.panels == 1) {
        const int panels = divide_up(conv_.phases() * shape_.phase_vectors, kPanelVectors);
        if (!conv_.gate) try_boxes({.warp = warp, .output_tiles = panels});
        continue;
      }
      try_boxes({.warp = warp, .output_tiles = shape_.output_tiles});
      if (shape_.output_tiles > 1 && shape_.has_common_origins(conv_, 2))
        try_boxes({.warp = warp, .warps_across = 2, .output_tiles = divide_up(shape_.output_tiles, 2)});
    }
    return std::move(found_);
  }

 private:
  void try_boxes(Schedule schedule) {
    const std::int64_t strips_across = divide_up(phase_columns(conv_), kStripPixels);
    schedule.images = static_cast<int>(conv_.output.shape[Batch]);
    schedule.tiles_down =
        static_cast<int>(divide_up(is_flat(conv_) ? strips_across : phase_rows(conv_), schedule.strips()));
    schedule.tiles_across = is_flat(conv_) ? 1 : static_cast<int>(strips_across);
    schedule.box_rows = schedule.strips() + shape_.rows.halo();
    schedule.box_columns = kStripPixels + shape_.columns.halo();

    const int max_channel_steps =
        std::ranges::max(shape_.segments, {}, &Segment::channel_steps).channel_steps;
    for (schedule.box_channel_steps = 1;
         schedule.box_channel_steps <= 4 && schedule.box_channel_steps < 2 * max_channel_steps &&
         schedule.rows_at_once() > 0;
         schedule.box_channel_steps *= 2) {
      if (schedule.box_bytes() > gpu_.shared_bytes / 2 || schedule.box_bytes() > 0xFFFF) break;
      int last_steps = 0;
      for (const int max_steps : {3, 4, 6, 9, 12}) {
        schedule.stage_steps = max_steps;
        const TileWork work(shape_, schedule);
        schedule.stage_steps = work.max_stage_steps;
        if (std::exchange(last_steps, work.max_stage_steps) != work.max_stage_steps)
          try_stages(schedule, work);
      }
    }
  }

  /// Records a schedule for each number of resident blocks, with as many stages as fit.
  void try_stages(Schedule schedule, const TileWork& work) {
    constexpr int kReservedBytes = 1024;  // The driver reserves this much shared memory for each block.
    constexpr int kAlignment = 128;
    const int stage_bytes = schedule.stage_steps * schedule.warps_across * schedule.warp.panels * kPanelBytes;
    for (int blocks = 1; blocks <= schedule.warp.max_blocks(shape_.has_fp32_sources); ++blocks) {
      if (std::int64_t{blocks - 1} * gpu_.multiprocessors >= schedule.items()) break;
      for (int stages = kMaxWeightStages; stages >= 2; --stages) {
        // The stages in flight may start this many boxes beyond the one that is being multiplied.
        const int boxes_ahead = divide_up(stages - 1, work.min_stages_per_box);
        schedule.boxes = {0, round_up(schedule.box_bytes(), kAlignment), 1 + boxes_ahead};
        schedule.weights = {schedule.boxes.stages * schedule.boxes.stage_bytes, stage_bytes, stages};
        if ((schedule.shared_bytes() + kReservedBytes) * blocks > gpu_.shared_bytes + kReservedBytes)
          continue;
        schedule.resident_blocks = blocks;
        schedule.blocks = std::min(schedule.items(), blocks * gpu_.multiprocessors);
        schedule.cycles = estimate_schedule_cycles(conv_, shape_, schedule, work, gpu_);
        found_.push_back(schedule);
        break;
      }
    }
  }

  const Convolution& conv_;
  const GemmShape& shape_;
  const Gpu& gpu_;
  std::vector<Schedule> found_;
};

}  // namespace

std::vector<Schedule> possible_schedules(const Convolution& conv, const GemmShape& shape, const Gpu& gpu) {
  // The kernel's offsets are 32 bits wide, and count 16-bit elements.
  const auto is_huge = [](const ConvolutionSource& source) {
    const View& view = source.view;
    return std::inner_product(view.shape.begin(), view.shape.end(), view.strides.begin(), std::int64_t{0},
                              std::plus{},
                              [](auto extent, auto stride) { return (extent - 1) * stride; }) >= 1 << 30;
  };
  if (shape.has_fp32_sources ? std::ranges::any_of(conv.sources, is_huge) : shape.has_fp32_epilogue)
    return {};
  return Search(conv, shape, gpu).run();
}

std::string to_string(const Schedule& schedule) {
  return fmt::format("{}x{}x{}, {} blocks, {} stages of {}", schedule.strips() * kStripPixels,
                     schedule.warps_across * schedule.warp.panels * kPanelVectors * kVectorChannels,
                     schedule.box_channel_steps * kStepChannels, schedule.resident_blocks,
                     schedule.weights.stages, schedule.stage_steps);
}

}  // namespace impasto::cuda::ampere
