#include "runtime/tiles/schedule.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "runtime/tiles/scheduler.h"

namespace impasto::tiles {
namespace {

constexpr double kAnyWork = std::numeric_limits<double>::infinity();

/// Tries divisions of a program and places for their maps, and holds the best schedule so far.
class ScheduleSearch {
 public:
  ScheduleSearch(const Demands& demands, const RunnerContext& context)
      : demands_(demands), context_(context) {}

  /// Whether another try is not worth its time.
  bool is_settled() const { return best_ && best_->overhead <= kFairOverhead; }
  bool has_found() const { return best_.has_value(); }

  /// Layers are computed again only where that costs little, or where there is no room for the maps.
  void try_division(Division division) {
    constexpr double kSlightRepetition = 1.25;
    const auto repeating = std::make_shared<const Division>(division);
    const double repetition = division.work_of_passes() / std::max(division.program_work(), 1.0);
    const bool is_slight = repetition <= kSlightRepetition;
    const auto try_repeating = [&] {
      if (repetition <= demands_.most_overhead) try_schedule(repeating, demands_.budget);
    };
    if (is_slight) try_repeating();
    if (is_slight && is_settled()) return;
    if (demands_.may_keep_maps) division.keep_maps(context_.backend.stores_fp16(context_.options.precision));
    if (!try_keeping(std::make_shared<const Division>(std::move(division))) && !is_slight) try_repeating();
  }

  std::variant<Schedule, std::size_t> result() && {
    if (!best_) return least_bytes_;
    return std::move(*best_);
  }

 private:
  enum class Outcome : std::uint8_t { Fits, NoTilesFit, NoRoomForMaps };

  bool runs_on_host() const { return context_.backend.capabilities().runs_on_host(); }

  /// Says whether the division has maps, and the host room for them. Small tiles leave more of the arena to
  /// the maps, which spares a GPU its bus, and keeps the CPU nearer to its limit.
  bool try_keeping(const std::shared_ptr<const Division>& division) {
    const std::size_t map_bytes = least_map_bytes(*division);
    if (map_bytes == 0) return false;
    // The rest of the host's memory is left to the pictures and to other programs.
    host_room_ = context_.free_host_memory() / 8 * 7;
    if (map_bytes >= host_room_ + (runs_on_host() ? 0 : demands_.budget)) return false;
    const std::size_t budget =
        runs_on_host() ? std::min({demands_.budget, context_.backend.capabilities().ample_arena_bytes,
                                   (host_room_ - map_bytes) / 2})
                       : demands_.budget;
    if (context_.options.tile_side == 0) {
      constexpr double kWorthSparingTheBus = 3;
      const double most_overhead = runs_on_host() ? kFairOverhead : kWorthSparingTheBus;
      try_schedule(division, std::min(budget, demands_.budget / 4), most_overhead * division->program_work());
      if (best_ && best_->overhead <= kNegligibleOverhead) return true;
    }
    const Outcome outcome = try_schedule(division, budget);
    if (outcome == Outcome::NoTilesFit && !best_ && budget < demands_.budget)
      return try_schedule(division, demands_.budget) != Outcome::NoRoomForMaps;
    return outcome != Outcome::NoRoomForMaps;
  }

  /// The tiles take up to `tile_budget` bytes of the arena, and the maps what they leave of the whole budget.
  Outcome try_schedule(const std::shared_ptr<const Division>& division, std::size_t tile_budget,
                       double most_work = kAnyWork) {
    constexpr double kClearGain = 0.95;  // A schedule has to beat the best one by this factor.
    Scheduler scheduler(division, tile_budget, context_);
    std::optional<Schedule> found;
    if (scheduler.size_tiles(std::min(most_work, kClearGain * best_estimate_))) found = scheduler.cut_tiles();
    if (!found) {
      if (tile_budget == demands_.budget) least_bytes_ = std::min(least_bytes_, scheduler.least_bytes());
      return Outcome::NoTilesFit;
    }
    Schedule& schedule = *found;
    schedule.maps = PagedMaps(*schedule.division, schedule.passes, demands_.budget - schedule.bytes());
    if (const std::size_t spilled = schedule.maps.host_bytes();
        spilled > 0 && spilled + (runs_on_host() ? schedule.bytes() : 0) > host_room_)
      return Outcome::NoRoomForMaps;
    const double cost = schedule.overhead * division->program_work() + bus_work(schedule);
    if (schedule.overhead <= demands_.most_overhead && (!best_ || cost < least_cost_)) {
      least_cost_ = cost;
      best_estimate_ = scheduler.estimated_work();
      best_ = std::move(schedule);
    }
    return Outcome::Fits;
  }

  /// Gives the work that a GPU could do while the maps in host memory cross its bus, once each way.
  double bus_work(const Schedule& schedule) const {
    constexpr double kFlopsPerByte = 1000;
    if (runs_on_host()) return 0;
    return 2 * kFlopsPerByte * static_cast<double>(schedule.maps.spilled_bytes());
  }

  const Demands& demands_;
  const RunnerContext& context_;
  std::optional<Schedule> best_;
  double least_cost_ = 0;
  double best_estimate_ = kAnyWork;  ///< See `Scheduler::estimated_work`.
  std::size_t host_room_ = 0;
  std::size_t least_bytes_ = kNever;
};

}  // namespace

std::int64_t Schedule::extra_passes() const {
  const auto is_cut = [](const std::vector<PlannedTile>& pass) { return pass.size() > 1; };
  return std::max<std::int64_t>(std::ranges::count_if(passes, is_cut) - 1, 0);
}

std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const Demands& demands,
                                                  const RunnerContext& context) {
  const DataType total_type =
      context.backend.capabilities().has_float64 ? DataType::Float64 : DataType::Float32;
  ScheduleSearch search(demands, context);
  for (const std::size_t small_bytes : {std::size_t{0}, demands.budget / 128, demands.budget / 16}) {
    search.try_division(Division(lowered, small_bytes, total_type));
    if (context.options.tile_side > 0 ? search.has_found() : search.is_settled()) break;
  }
  return std::move(search).result();
}

}  // namespace impasto::tiles
