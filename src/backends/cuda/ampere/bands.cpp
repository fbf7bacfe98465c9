#include "backends/cuda/ampere/bands.h"

#include "backends/cuda/tensor_cores/tile_arguments.h"

namespace impasto::cuda::ampere {
namespace {

struct Stage {
  std::vector<Band> bands;
  int steps = 0;
  bool starts_box = false;
};

/// Returns the stages of a box that has `channel_steps` k-steps of the segment's channels.
std::vector<Stage> stages_of_box(const GemmShape& shape, const Schedule& schedule, const Segment& segment,
                                 int channel_steps) {
  std::vector<Stage> stages{{.starts_box = true}};
  const auto add = [&](int step, int column, int row, Band::MmaKind mma_kind, int steps) {
    if (stages.back().steps + steps > schedule.stage_steps) stages.emplace_back();
    const int vector = column * shape.columns.spacing * schedule.pixel_vectors() + 2 * step;
    stages.back().bands.push_back(
        {static_cast<std::uint16_t>(vector * kHalf8Bytes),
         static_cast<std::uint16_t>(row * shape.rows.spacing * schedule.row_bytes()), mma_kind});
    stages.back().steps += steps;
  };
  for (int step = 0; step < channel_steps; ++step) {
    if (segment.tap_rows * segment.tap_columns == 1 && step + 1 < channel_steps) {
      add(step++, 0, 0, Band::TwoChannelSteps, 2);
      continue;
    }
    for (int column = 0; column < segment.tap_columns; ++column) {
      for (int row = 0; row < segment.tap_rows;) {
        const int taps = band_taps(segment.tap_rows - row, shape.rows.spacing);
        add(step, column, row, static_cast<Band::MmaKind>(taps), taps);
        row += taps;
      }
    }
  }
  return stages;
}

/// Calls `function(stages, count)` for each sequence of equal boxes.
template <class Function>
void for_each_box(const GemmShape& shape, const Schedule& schedule, Function function) {
  for (const Segment& segment : shape.segments) {
    if (const int whole = segment.channel_steps / schedule.box_channel_steps; whole > 0)
      function(stages_of_box(shape, schedule, segment, schedule.box_channel_steps), whole);
    if (const int rest = segment.channel_steps % schedule.box_channel_steps; rest > 0)
      function(stages_of_box(shape, schedule, segment, rest), 1);
  }
}

}  // namespace

TileWork::TileWork(const GemmShape& shape, const Schedule& schedule) {
  for_each_box(shape, schedule, [&](const std::vector<Stage>& of_box, double count) {
    boxes += count;
    min_stages_per_box = std::min(min_stages_per_box, static_cast<int>(of_box.size()));
    for (const Stage& stage : of_box) {
      stages += count;
      bands += count * static_cast<double>(stage.bands.size());
      max_stage_steps = std::max(max_stage_steps, stage.steps);
    }
  });
}

BandTable::BandTable(const GemmShape& shape, const Schedule& schedule) {
  std::vector<Stage> stages;
  for_each_box(shape, schedule, [&](const std::vector<Stage>& of_box, int count) {
    for (int box = 0; box < count; ++box) stages.insert(stages.end(), of_box.begin(), of_box.end());
  });

  // While one stage is multiplied, the one `ahead` of it is loaded, which may belong to a later tile.
  const int ahead = schedule.weights.stages - 1;
  for (int index = -ahead; index < std::ssize(stages); ++index) {
    const std::size_t loaded = (index + ahead) % stages.size();
    Stage stage = index < 0 ? Stage{} : stages[index];
    std::size_t band = 0;
    for (int left = stages[loaded].steps; left > 0; left -= Band::kMaxLoadedSteps, ++band) {
      if (band == stage.bands.size()) stage.bands.emplace_back();
      stage.bands[band].loaded_steps = static_cast<std::uint16_t>(std::min(left, Band::kMaxLoadedSteps));
    }
    stage.bands[0].flags = Band::StartsStage | (stage.starts_box ? Band::StartsBox : 0) |
                           (stages[loaded].starts_box ? Band::LoadsBox : 0) |
                           (loaded == 0 ? Band::LoadsTile : 0);
    if (index == 0) prologue = static_cast<int>(bands.size());
    bands.insert(bands.end(), stage.bands.begin(), stage.bands.end());
  }
  bands.emplace_back();
}

}  // namespace impasto::cuda::ampere
