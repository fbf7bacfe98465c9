// Builds the main loop's table: it cuts a tile's K into bands, and groups those into pipeline stages.
#pragma once

#include "backends/cuda/ampere/schedule.h"

namespace impasto::cuda::ampere {

/// The amount of work that a thread block does for one tile.
struct TileWork {
  TileWork(const GemmShape& shape, const Schedule& schedule);

  double boxes = 0;
  double stages = 0;
  double bands = 0;
  int max_stage_steps = 0;  ///< The k-steps in the longest stage.
  int min_stages_per_box = std::numeric_limits<int>::max();
};

/// The host's copy of `Arguments::bands`.
struct BandTable {
  BandTable(const GemmShape& shape, const Schedule& schedule);

  std::vector<Band> bands;
  int prologue = 0;
};

}  // namespace impasto::cuda::ampere
