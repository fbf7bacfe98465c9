// The entry point of exact tiling, which gives the same result as an untiled run. It searches for the passes
// and tile grids with the least work that fit a memory budget.
#pragma once

#include <limits>
#include <memory>
#include <variant>

#include "runtime/runner.h"
#include "runtime/tiles/paged_maps.h"
#include "runtime/tiles/tile.h"

namespace impasto::tiles {

/// The maximum `Schedule::overhead`. A slower frame would seem to hang.
constexpr double kMaxOverhead = 25;
/// The search stops at a schedule with at most this overhead.
constexpr double kAcceptableOverhead = 1.5;
/// Up to this overhead, tiling is worth the memory that it saves, even if the frame fits untiled.
constexpr double kNegligibleOverhead = 1.15;
/// The byte count of something that no amount of memory could run.
constexpr std::size_t kNeverFits = std::numeric_limits<std::size_t>::max();
constexpr double kAnyWork = std::numeric_limits<double>::infinity();

/// The passes and tiles of one frame, with their compiled plans.
struct Schedule {
  /// Returns the arena size. The arena holds one tile, then pages of the cached maps, and then the resident
  /// storages.
  std::size_t bytes() const { return tile_bytes + persistent_bytes(); }
  std::size_t persistent_bytes() const { return partition->resident_bytes() + maps.arena_bytes(); }
  /// Returns the number of passes with more than one tile, not counting the first.
  std::int64_t extra_passes() const;

  std::shared_ptr<const Partition> partition;
  PagedMaps maps;
  /// The plans of the tiles. A pass's tiles with equal signatures share one.
  std::vector<std::unique_ptr<Plan>> plans;
  std::vector<std::vector<PlannedTile>> passes;
  std::size_t tile_bytes = 0;  ///< The largest arena that any of the plans needs.
  /// The work of all tiles divided by that of the untiled frame. The excess comes from halos and recomputed
  /// layers.
  double overhead = 1;
};

struct TilingLimits {
  std::size_t budget = 0;  ///< The maximum arena size, in bytes.
  double max_overhead = std::numeric_limits<double>::infinity();
  bool may_cache_maps = true;
  /// Whether a search that fails goes on, in order to find the bytes that the smallest schedule would need.
  bool finds_min_bytes = true;
};

/// Returns the best schedule or, if none fits, the bytes that the smallest would need.
std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const TilingLimits& limits,
                                                  const RunnerContext& context);

}  // namespace impasto::tiles
