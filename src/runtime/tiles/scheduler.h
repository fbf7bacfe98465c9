#pragma once

#include <array>
#include <optional>

#include "runtime/tiles/trials.h"

namespace impasto::tiles {

/// Splits each pass of one partition into the fewest tiles that fit a budget. It first chooses the tile sizes
/// from the middle tile of each pass, which is quick, so that only a promising schedule has all its tiles
/// planned.
class Scheduler {
 public:
  Scheduler(PartitionTrials& trials, std::size_t budget, const RunnerContext& context);

  /// Chooses the tile grids, and returns whether all passes fit. It gives up once their estimated work must
  /// exceed `max_work`. It also gives up at the first pass that does not fit, unless it `finds_min_bytes`.
  bool size_tiles(double max_work, bool finds_min_bytes);
  /// Builds and plans every tile, after `size_tiles`. Returns nothing if a tile does not fit after all.
  std::optional<Schedule> plan_tiles();

  /// Returns the work that `size_tiles` estimated. It treats every tile as a middle tile, and so
  /// overestimates.
  double estimated_work() const { return estimated_work_; }
  /// Returns the bytes that the largest tile needs. A pass that does not fit counts with its smallest
  /// tolerable tiles. It is `kNeverFits` if the work was too much.
  std::size_t min_bytes() const { return min_bytes_; }

 private:
  enum class TileShape : std::uint8_t { Squares, Strips };

  /// The candidate grids of a pass, from coarse to fine. The first is the coarsest whose middle tile fits, or
  /// else the finest tolerable one.
  struct GridCandidates {
    std::vector<TileGrid> grids;
    std::size_t bytes = 0;  ///< The arena size of the first grid's middle tile.
    double work = 0;
  };

  /// Returns the budget or, once a pass has not fitted, the bytes that it needs.
  std::size_t allowed_bytes() const { return std::max(budget_, min_bytes_); }
  std::size_t with_resident(std::size_t tile_bytes) const;
  GridCandidates search_grids(PassTrials& trials, TileShape shape, double max_work);
  GridCandidates best_candidates(PassTrials& trials, double max_work);
  TileGrid grid_for_side(const Pass& pass, std::int64_t side) const;
  GridCandidates candidates_for_side(PassTrials& trials, std::size_t max_bytes);
  std::size_t add_tiles(const Pass& pass, const TileGrid& grid);

  std::span<PassTrials> passes_;
  std::size_t budget_;
  const RunnerContext& context_;
  Schedule schedule_;
  std::size_t resident_bytes_;
  std::vector<GridCandidates> candidates_;
  /// For each `TileShape`, the number of tiles in the latest pass. A network's blocks are similar, so the
  /// next search starts there.
  std::array<std::int64_t, 2> latest_counts_{1, 1};
  std::size_t min_bytes_ = 0;
  double estimated_work_ = 0;
  double work_ = 0;
};

}  // namespace impasto::tiles
