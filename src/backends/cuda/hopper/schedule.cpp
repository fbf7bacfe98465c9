#include "backends/cuda/hopper/schedule.h"

#include <fmt/format.h>

#include <utility>

#include "backends/cuda/hopper/cost_model.h"

namespace impasto::cuda::hopper {
namespace {

constexpr int kMaxBoxSide = 256;
constexpr int kMaxRun = 12;

/// Enumerates the schedules. Each function fixes some members of the schedule and calls the next.
class Search {
 public:
  Search(const Convolution& conv, const GemmShape& shape, const Gpu& gpu)
      : conv_(conv), shape_(shape), gpu_(gpu) {}

  std::vector<Schedule> run() {
    const bool is_flat = conv_.is_pointwise() && conv_.result_rows() == 1 && !shape_.has_fp32_epilogue;
    for (const bool shares_pixels : {false, true}) {
      const int group = shares_pixels ? kMmaWarpgroups : 1;
      const int groups = divide_up(shape_.output_tiles, group);
      for (int run = 1; run <= std::min(groups, kMaxRun) && group <= shape_.output_tiles; ++run) {
        if (groups % run != 0 || !shape_.has_common_origins(conv_, run * group)) continue;
        for (const int strips : {8, 12, 16, 24, 30}) {
          if (conv_.layer_norm && strips > kMaxStripsWithNorm) break;
          if (shape_.has_fp32_epilogue && strips > kMaxFp32Strips) break;
          try_boxes({.is_flat = is_flat,
                     .shares_pixels = shares_pixels,
                     .strips = strips,
                     .epilogue = epilogue_for(strips),
                     .run = run,
                     .item_outputs = groups / run});
        }
      }
    }
    return std::move(found_);
  }

 private:
  int taps() const { return shape_.rows.tap_count(0) * shape_.columns.tap_count(0); }
  int max_channel_steps() const {
    return std::ranges::max(shape_.segments, {}, &Segment::channel_steps).channel_steps;
  }

  Epilogue epilogue_for(int strips) const {
    if (shape_.has_fp32_epilogue) return Epilogue::Fp32;
    const bool is_long = conv_.epilogue.instructions.size() >= 2 || !conv_.operands.empty();
    return is_long && (strips == 12 || strips == 16) && !shape_.is_narrow(conv_) && !conv_.layer_norm
               ? Epilogue::WideFp16
               : Epilogue::Fp16;
  }

  void try_boxes(Schedule schedule) {
    const int tile_rows = schedule.is_flat ? 1 : schedule.strips;
    const int tile_columns = schedule.strips * kStripPixels / tile_rows;
    schedule.images = static_cast<int>(conv_.output.shape[Batch]);
    schedule.tiles_down = static_cast<int>(divide_up(phase_rows(conv_), tile_rows));
    schedule.tiles_across = static_cast<int>(divide_up(phase_columns(conv_), tile_columns));
    schedule.box_rows = tile_rows + shape_.rows.halo();
    schedule.box_columns = tile_columns + shape_.columns.halo();
    if (schedule.box_rows * conv_.rows.stride > kMaxBoxSide ||
        schedule.box_columns * conv_.columns.stride > kMaxBoxSide)
      return;

    schedule.results = {
        kHeaderBytes,
        schedule.strips * kStripPixels * (shape_.has_fp32_epilogue ? kFp32PixelBytes : kResultPixelBytes),
        kMmaWarpgroups};
    for (schedule.box_channel_steps = 1;
         schedule.box_channel_steps <= 4 && schedule.box_channel_steps < 2 * max_channel_steps();
         schedule.box_channel_steps *= 2) {
      schedule.boxes = {
          schedule.results.offset + kMmaWarpgroups * schedule.results.stage_bytes,
          round_up(schedule.box_bytes(), kBoxAlignment) * (schedule.shares_pixels ? 1 : kMmaWarpgroups), 2};
      schedule.tile_boxes = schedule.weight_stages_of_tile(shape_, schedule.box_channel_steps * taps());
      if (schedule.run > 1) schedule.boxes.stages = std::max(schedule.tile_boxes, 2);
      const bool fits_tables =
          schedule.boxes.stages <= kMaxStages &&
          schedule.box_channel_steps * conv_.rows.taps * conv_.columns.taps <= kMaxStepOffsets;
      if (fits_tables) try_weights(schedule);
    }
  }

  void try_weights(Schedule schedule) {
    const int box_steps = std::min(schedule.box_channel_steps, max_channel_steps()) * taps();
    const int step_bytes = kStepBytes * (schedule.shares_pixels ? kMmaWarpgroups : 1);
    const auto use_stages_of = [&](int max_steps) {
      schedule.stage_steps = divide_up(box_steps, divide_up(box_steps, max_steps));
      schedule.weights.stage_bytes = schedule.stage_steps * step_bytes;
    };

    schedule.weights_are_resident = true;
    schedule.blocks =
        std::min(schedule.items(), gpu_.multiprocessors / schedule.item_outputs * schedule.item_outputs);
    for (const int max_steps : {box_steps, taps()}) {
      use_stages_of(max_steps);
      schedule.weights.stages = schedule.run * schedule.weight_stages_of_tile(shape_, schedule.stage_steps);
      if (schedule.blocks > 0 && schedule.weights.stages <= kMaxStages && try_stages(schedule, box_steps))
        break;
    }

    schedule.weights_are_resident = false;
    schedule.blocks = std::min(schedule.items(), gpu_.multiprocessors);
    schedule.weights.stages = 2;
    int last_steps = 0;
    for (const int max_bytes : {36 << 10, 20 << 10, 12 << 10}) {
      use_stages_of(max_bytes / step_bytes);
      if (std::exchange(last_steps, schedule.stage_steps) != schedule.stage_steps)
        try_stages(schedule, box_steps);
    }
  }

  /// Records the schedule if it fits, after giving the spare shared memory to whichever ring prefetches fewer
  /// k-steps.
  bool try_stages(Schedule schedule, int box_steps) {
    constexpr int kEnoughStages = 12;
    const auto spare = [&] {
      schedule.weights.offset = schedule.boxes.offset + schedule.boxes.stages * schedule.boxes.stage_bytes;
      return gpu_.shared_bytes - schedule.shared_bytes();
    };
    if (spare() < 0) return false;
    while (true) {
      const auto may_grow = [&](const Ring& ring) {
        return ring.stages < kEnoughStages && ring.stage_bytes <= spare();
      };
      const bool weights_may_grow = !schedule.weights_are_resident && may_grow(schedule.weights);
      const int held = schedule.run > 1 ? schedule.tile_boxes : 1;
      const bool boxes_lag = (schedule.boxes.stages - held) * schedule.run * box_steps <=
                             (schedule.weights.stages - 1) * schedule.stage_steps;
      if (may_grow(schedule.boxes) && (boxes_lag || !weights_may_grow)) {
        ++schedule.boxes.stages;
      } else if (weights_may_grow) {
        ++schedule.weights.stages;
      } else {
        break;
      }
    }
    spare();
    schedule.cycles = estimate_schedule_cycles(conv_, shape_, schedule);
    found_.push_back(schedule);
    return true;
  }

  const Convolution& conv_;
  const GemmShape& shape_;
  const Gpu& gpu_;
  std::vector<Schedule> found_;
};

}  // namespace

int Schedule::weight_stages_of_tile(const GemmShape& shape, int max_steps) const {
  int count = 0;
  for (const Segment& segment : shape.segments) {
    const auto of_box = [&](int channel_steps) {
      return divide_up(channel_steps * segment.tap_rows * segment.tap_columns, max_steps);
    };
    count += segment.channel_steps / box_channel_steps * of_box(box_channel_steps) +
             of_box(segment.channel_steps % box_channel_steps);
  }
  return count;
}

std::vector<Schedule> possible_schedules(const Convolution& conv, const GemmShape& shape, const Gpu& gpu) {
  return Search(conv, shape, gpu).run();
}

std::vector<unsigned short> step_offsets(const GemmShape& shape, const Schedule& schedule,
                                         std::span<Segment> segments) {
  const int pixel_vectors = 2 * schedule.box_channel_steps;
  const int grids = shape.rows.grids * shape.columns.grids;
  std::vector<unsigned short> offsets;
  for (int grid = 0; grid < grids; ++grid) {
    for (std::size_t index = grid; index < shape.segments.size(); index += grids)
      segments[index].first_offset = static_cast<short>(offsets.size());
    for (int vector = 0; vector < pixel_vectors; vector += 2) {
      for (int column = 0; column < segments[grid].tap_columns; ++column) {
        for (int row = 0; row < segments[grid].tap_rows; ++row) {
          const int pixel = row * shape.rows.spacing * schedule.box_columns + column * shape.columns.spacing;
          offsets.push_back(static_cast<unsigned short>(pixel * pixel_vectors + vector));
        }
      }
    }
  }
  return offsets;
}

std::string to_string(const Schedule& schedule) {
  const int pixels = schedule.strips * kStripPixels;
  return fmt::format(
      "{}x{}x{}{}, {} stages, weights {}", schedule.shares_pixels ? pixels : kMmaWarpgroups * pixels,
      schedule.shares_pixels ? kMmaWarpgroups * kTileOutputs : kTileOutputs,
      schedule.box_channel_steps * kStepChannels,
      schedule.run > 1 ? fmt::format(" in runs of {}", schedule.run) : "", schedule.boxes.stages,
      schedule.weights_are_resident
          ? "resident"
          : fmt::format("in {} stages of {}", schedule.weights.stages, schedule.stage_steps));
}

}  // namespace impasto::cuda::hopper
