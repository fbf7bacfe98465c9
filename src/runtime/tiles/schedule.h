// Chooses the passes and tiles with the least work that fit into a budget of memory.
#pragma once

#include <limits>
#include <memory>
#include <variant>

#include "runtime/runner.h"
#include "runtime/tiles/paged_maps.h"
#include "runtime/tiles/tile.h"

namespace impasto::tiles {

/// Tiles that take more than this many times the work of the whole frame would seem to hang.
constexpr double kMaxOverhead = 25;
/// Below this, no other way of cutting is tried.
constexpr double kFairOverhead = 1.5;
/// Tiles that take no more than this are worth the memory that they save.
constexpr double kNegligibleOverhead = 1.15;
/// The bytes of what no memory could hold.
constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max();

struct Schedule {
  /// The arena holds a tile, then its share of the maps, and then the small storages that are kept.
  std::size_t bytes() const { return tile_bytes + resident_bytes(); }
  std::size_t resident_bytes() const { return division->kept_bytes() + maps.arena_bytes(); }
  /// Of those over more than one tile.
  std::int64_t extra_passes() const;

  std::shared_ptr<const Division> division;
  PagedMaps maps;
  std::vector<std::unique_ptr<Plan>> plans;  ///< Tiles that look alike share one.
  std::vector<std::vector<PlannedTile>> passes;
  std::size_t tile_bytes = 0;  ///< The largest arena of the plans.
  /// The work of all tiles against that of the whole frame. It comes from halos, and from repeated layers.
  double overhead = 1;
};

struct Demands {
  std::size_t budget = 0;  ///< For the arena, in bytes.
  double most_overhead = std::numeric_limits<double>::infinity();
  bool may_keep_maps = true;
};

/// The schedule or, if none fits, the bytes that the smallest would take.
std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const Demands& demands,
                                                  const RunnerContext& context);

}  // namespace impasto::tiles
