#pragma once

#include <array>
#include <map>
#include <optional>

#include "runtime/tiles/pass.h"
#include "runtime/tiles/schedule.h"

namespace impasto::tiles {

/// Splits each pass of one partition into the fewest tiles that fit a budget. It first chooses the tile sizes
/// from the middle tile of each pass, which is quick, so that only a promising schedule has all its tiles
/// planned.
class Scheduler {
 public:
  Scheduler(std::shared_ptr<const Partition> partition, std::size_t budget, const RunnerContext& context);

  /// Chooses the tile grids, and returns whether all passes fit. It gives up once their estimated work
  /// exceeds `max_work`.
  bool size_tiles(double max_work);
  /// Builds and plans every tile, after `size_tiles`. Returns nothing if a tile does not fit after all.
  std::optional<Schedule> plan_tiles();

  /// Returns the work that `size_tiles` estimated. It treats every tile as a middle tile, and so
  /// overestimates.
  double estimated_work() const { return estimated_work_; }
  /// Returns the bytes that the largest tile needs. A pass that does not fit counts with its smallest
  /// tolerable tiles.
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

  std::unique_ptr<Plan> compile(Program program) const;
  std::size_t bytes_of(const Plan* plan) const;
  std::size_t bytes_of(const Pass& pass, const TileGrid& grid);
  GridCandidates search_grids(const Pass& pass, TileShape shape, double max_work);
  GridCandidates best_candidates(const Pass& pass, double max_work);
  TileGrid grid_for_side(const Pass& pass, std::int64_t side) const;
  GridCandidates candidates_for_side(const Pass& pass, std::size_t max_bytes);
  std::size_t add_tiles(const Pass& pass, const TileGrid& grid);

  std::size_t budget_;
  const RunnerContext& context_;
  Schedule schedule_;
  std::size_t resident_bytes_;
  std::vector<Pass> passes_;
  std::vector<GridCandidates> candidates_;
  /// For each `TileShape`, the number of tiles in the latest pass. A network's blocks are similar, so the
  /// next search starts there.
  std::array<std::int64_t, 2> latest_counts_{1, 1};
  /// The bytes of each tile that has been tried, by its signature. Different grids often have the same middle
  /// tile.
  std::map<std::pair<const Pass*, std::string>, std::size_t> trial_bytes_;
  /// The last trial plan, which keeps the packed weights alive for the next one.
  std::unique_ptr<Plan> last_trial_;
  std::size_t min_bytes_ = 0;
  double estimated_work_ = 0;
  double work_ = 0;
};

}  // namespace impasto::tiles
