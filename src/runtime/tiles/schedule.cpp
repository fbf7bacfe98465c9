#include "runtime/tiles/schedule.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "base/fail.h"
#include "runtime/tiles/pass.h"

namespace impasto::tiles {
namespace {

constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max();
constexpr std::int64_t kMostTiles = 1 << 16;
/// Tiles that are mostly overlap would seem to hang.
constexpr double kMostOverhead = 25;
/// Below this, no other way is tried.
constexpr double kFairOverhead = 1.5;

/// The rows and columns of the largest input, taken to be its two longest axes.
std::array<std::int64_t, 2> picture_extents(const Program& program) {
  if (program.inputs.empty()) return {1, 1};
  Shape shape = with_rank(std::ranges::max(program.inputs, {}, &View::count), 2).shape;
  while (shape.size() > 2) shape.erase(std::ranges::min_element(shape));
  return {shape[0], shape[1]};
}

class Scheduler {
 public:
  Scheduler(const Program& lowered, std::size_t small_bytes, const Demands& demands, const Compiler& compile)
      : demands_(demands), compile_(compile) {
    schedule_.division = std::make_unique<Division>(lowered, small_bytes);
    kept_bytes_ = schedule_.division->kept_bytes();
    for (const std::vector<Goal>& goals : schedule_.division->passes())
      add_pass(Pass(*schedule_.division, goals));
    schedule_.overhead = work_ / std::max(uncut_work_, 1.0);
  }

  bool fits() const { return least_bytes_ <= demands_.budget; }
  std::size_t least_bytes() const { return least_bytes_; }
  double work() const { return work_; }
  Schedule& schedule() { return schedule_; }

 private:
  /// Lattices from coarse to fine, and the first of them whose middle tile fits.
  struct Ladder {
    std::vector<Lattice> rungs;
    std::size_t first = 0;
    std::size_t bytes = kNever;  ///< Of that tile, or of the finest if none fits.
    double work = 0;
  };

  static double work_of(const Pass& pass, const Lattice& lattice) {
    return pass.tile(lattice, lattice.middle()).work * static_cast<double>(lattice.count());
  }

  std::size_t bytes_of(const Plan* plan) const {
    return plan != nullptr ? plan->info().arena_bytes + kept_bytes_ : kNever;
  }

  /// The newest plan is kept, as it holds the packed weights for the next.
  std::size_t bytes_of(const Pass& pass, const Lattice& lattice) {
    std::unique_ptr<Plan> plan = compile_(pass.tile(lattice, lattice.middle()).program);
    const std::size_t bytes = bytes_of(plan.get());
    if (plan) last_trial_ = std::move(plan);
    return bytes;
  }

  Ladder climb(const Pass& pass, Lattice (Pass::*cut)(std::int64_t) const, double uncut_work) {
    Ladder ladder;
    std::vector<Lattice>& rungs = ladder.rungs;
    for (std::int64_t count = 1; count <= kMostTiles; count += divide_up<std::int64_t>(count, 4))
      rungs.push_back((pass.*cut)(count));
    rungs.erase(std::unique(rungs.begin(), rungs.end()), rungs.end());
    const auto is_tolerable = [&](const Lattice& rung) {
      return work_of(pass, rung) <= kMostOverhead * uncut_work;
    };
    rungs.erase(std::partition_point(rungs.begin() + 1, rungs.end(), is_tolerable), rungs.end());

    const auto is_too_large = [&](const Lattice& rung) { return bytes_of(pass, rung) > demands_.budget; };
    const auto first = std::partition_point(rungs.begin(), rungs.end() - 1, is_too_large);
    ladder.first = first - rungs.begin();
    ladder.bytes = bytes_of(pass, *first);
    ladder.work = work_of(pass, *first);
    return ladder;
  }

  /// Strips win where a graph has flattened its pictures, so that a tile needs whole rows anyway.
  Ladder best_ladder(const Pass& pass, double uncut_work) {
    Ladder squares = climb(pass, &Pass::squares, uncut_work);
    if (squares.bytes <= demands_.budget && squares.work <= kFairOverhead * uncut_work) return squares;
    const auto cost = [&](const Ladder& ladder) {
      return std::pair(std::max(ladder.bytes, demands_.budget), ladder.work);
    };
    return std::ranges::min(squares, climb(pass, &Pass::strips, uncut_work), {}, cost);
  }

  Ladder ladder_for_side(const Pass& pass) const {
    const auto [rows, columns] = picture_extents(schedule_.division->program());
    const Lattice lattice = pass.lattice(divide_up(rows, demands_.side), divide_up(columns, demands_.side));
    if (lattice.count() > kMostTiles)
      fail("tiles of {} pixels a side would be more than {}", demands_.side, kMostTiles);
    return {.rungs = {lattice}, .bytes = 0};
  }

  void add_pass(const Pass& pass) {
    const double uncut_work = work_of(pass, pass.strips(1));
    uncut_work_ += uncut_work;
    const Ladder ladder = demands_.side > 0 ? ladder_for_side(pass) : best_ladder(pass, uncut_work);
    std::size_t bytes = ladder.bytes;
    if (fits() && bytes <= demands_.budget) {
      // A tile at an edge fuses otherwise than the middle one, and may need more.
      for (const Lattice& lattice : std::span(ladder.rungs).subspan(ladder.first)) {
        if (bytes = add_tiles(pass, lattice); bytes <= demands_.budget) break;
      }
    }
    least_bytes_ = std::max(least_bytes_, bytes);
  }

  /// Adds nothing if a tile does not fit. Gives the bytes of that one, or else of the largest.
  std::size_t add_tiles(const Pass& pass, const Lattice& lattice) {
    std::vector<std::unique_ptr<Plan>>& plans = schedule_.plans;
    const std::size_t earlier_plans = plans.size();
    std::unordered_map<std::string, int> known;
    std::vector<PlannedTile> tiles;
    std::size_t bytes = kept_bytes_;
    double work = 0;
    for (std::int64_t index = 0; index < lattice.count(); ++index) {
      Tile tile = pass.tile(lattice, index);
      const auto [entry, is_new] = known.emplace(std::move(tile.signature), plans.size());
      if (is_new)
        bytes = std::max(bytes, bytes_of(plans.emplace_back(compile_(std::move(tile.program))).get()));
      if (bytes > demands_.budget) {
        plans.resize(earlier_plans);
        return bytes;
      }
      work += tile.work;
      tiles.push_back({entry->second, std::move(tile.inputs), std::move(tile.outputs)});
    }
    work_ += work;
    schedule_.passes.push_back(std::move(tiles));
    schedule_.tile_bytes = std::max(schedule_.tile_bytes, bytes - kept_bytes_);
    return bytes;
  }

  const Demands& demands_;
  const Compiler& compile_;
  Schedule schedule_;
  std::unique_ptr<Plan> last_trial_;
  std::size_t kept_bytes_ = 0;
  std::size_t least_bytes_ = 0;
  double work_ = 0;
  double uncut_work_ = 0;
};

}  // namespace

std::int64_t Schedule::extra_passes() const {
  const auto is_cut = [](const std::vector<PlannedTile>& pass) { return pass.size() > 1; };
  return std::max<std::int64_t>(std::ranges::count_if(passes, is_cut) - 1, 0);
}

std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const Demands& demands,
                                                  const Compiler& compile) {
  std::optional<Schedule> best;
  double least_work = 0;
  std::size_t least_bytes = kNever;
  for (const std::size_t small_bytes : {std::size_t{0}, demands.budget / 128, demands.budget / 16}) {
    Scheduler scheduler(lowered, small_bytes, demands, compile);
    least_bytes = std::min(least_bytes, scheduler.least_bytes());
    if (!scheduler.fits() || (best && scheduler.work() >= least_work)) continue;
    least_work = scheduler.work();
    best = std::move(scheduler.schedule());
    if (best->overhead <= kFairOverhead || demands.side > 0) break;
  }
  if (!best) return least_bytes;
  return std::move(*best);
}

}  // namespace impasto::tiles
