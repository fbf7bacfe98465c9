#include "backends/cuda/ampere/schedule.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "backends/cuda/ampere/cost_model.h"

namespace impasto::cuda::ampere {
namespace {

/// Goes through the choices from the outside in; each function settles some members of the schedule.
class Search {
 public:
  Search(const Convolution& conv, const GemmShape& shape, const Gpu& gpu)
      : conv_(conv), shape_(shape), gpu_(gpu) {}

  std::vector<Schedule> run() {
    for (const WarpTile warp : kWarpTiles) {
      if (shape_.has_float_sources && warp.accumulators() > kMaxFloatAccumulators) continue;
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

    const int max_depth = std::ranges::max(shape_.segments, {}, &Segment::depth).depth;
    for (schedule.box_depth = 1;
         schedule.box_depth <= 4 && schedule.box_depth < 2 * max_depth && schedule.rows_at_once() > 0;
         schedule.box_depth *= 2) {
      if (schedule.box_bytes() > gpu_.shared_bytes / 2 || schedule.box_bytes() > 0xFFFF) break;
      int last_steps = 0;
      for (const int max_steps : {3, 4, 6, 9, 12}) {
        schedule.stage_steps = max_steps;
        const TileWork work(shape_, schedule);
        schedule.stage_steps = work.longest_stage;
        if (std::exchange(last_steps, work.longest_stage) != work.longest_stage) try_stages(schedule, work);
      }
    }
  }

  /// Each number of resident blocks gets as many stages as fit.
  void try_stages(Schedule schedule, const TileWork& work) {
    constexpr int kReservedBytes = 1024;  // By the driver, for each block.
    constexpr int kAlignment = 128;
    const int stage_bytes = schedule.stage_steps * schedule.warps_across * schedule.warp.panels * kPanelBytes;
    for (int blocks = 1; blocks <= schedule.warp.max_blocks(shape_.has_float_sources); ++blocks) {
      if (std::int64_t{blocks - 1} * gpu_.multiprocessors >= schedule.items()) break;
      for (int stages = kMaxWeightStages; stages >= 2; --stages) {
        // The stages in flight may start so many boxes after the one that is being multiplied.
        const int boxes_ahead = divide_up(stages - 1, work.fewest_stages_of_box);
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
  // Offsets count halves, in 32 bits.
  const auto is_huge = [](const ConvolutionSource& source) {
    const View& view = source.view;
    return std::inner_product(view.shape.begin(), view.shape.end(), view.strides.begin(), std::int64_t{0},
                              std::plus{},
                              [](auto extent, auto stride) { return (extent - 1) * stride; }) >= 1 << 30;
  };
  if (shape.has_float_sources ? std::ranges::any_of(conv.sources, is_huge) : shape.has_float_results)
    return {};
  return Search(conv, shape, gpu).run();
}

std::string to_string(const Schedule& schedule) {
  return fmt::format("{}x{}x{}, {} blocks, {} stages of {}", schedule.strips() * kStripPixels,
                     schedule.warps_across * schedule.warp.panels * kPanelVectors * kVectorChannels,
                     schedule.box_depth * kStepChannels, schedule.resident_blocks, schedule.weights.stages,
                     schedule.stage_steps);
}

}  // namespace impasto::cuda::ampere
