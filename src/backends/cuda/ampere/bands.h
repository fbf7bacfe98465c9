// Cuts a tile's sum into bands, and groups those into the stages of the pipeline.
#pragma once

#include "backends/cuda/ampere/schedule.h"

namespace impasto::cuda::ampere {

/// What a thread block does for one tile.
struct TileWork {
  TileWork(const GemmShape& shape, const Schedule& schedule);

  double boxes = 0;
  double stages = 0;
  double bands = 0;
  int longest_stage = 0;  ///< In k-steps.
  int fewest_stages_of_box = std::numeric_limits<int>::max();
};

/// See `Arguments::bands`.
struct BandTable {
  BandTable(const GemmShape& shape, const Schedule& schedule);

  std::vector<Band> bands;
  int prologue = 0;
};

}  // namespace impasto::cuda::ampere
