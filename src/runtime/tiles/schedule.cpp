#include "runtime/tiles/schedule.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/tiles/scheduler.h"

namespace impasto::tiles {
namespace {

/// Tries partitions of a program and placements of their cached maps, and holds the best schedule so far.
class ScheduleSearch {
 public:
  ScheduleSearch(const TilingLimits& limits, const RunnerContext& context)
      : limits_(limits), context_(context) {}

  /// Returns whether some schedule did so little work that further search is not worth its time. The best
  /// one may do more, in order to spill less.
  bool is_good_enough() const { return least_overhead_ <= kAcceptableOverhead; }
  bool has_found() const { return best_.has_value(); }

  /// Tries a partition with cached maps or with recomputation. Layers are recomputed only if that costs
  /// little, or if there is no memory for the maps.
  void try_partition(const Partition& partition) {
    constexpr double kSlightRecompute = 1.25;
    const double recompute_factor = partition.work_of_passes() / std::max(partition.program_work(), 1.0);
    const bool is_slight = recompute_factor <= kSlightRecompute;
    const auto try_recomputing = [&] {
      if (recompute_factor > limits_.max_overhead) return;
      PartitionTrials trials(partition, context_);
      try_schedule(trials, limits_.budget);
    };
    if (is_slight) try_recomputing();
    if (is_slight && is_good_enough()) return;
    if (!(limits_.may_cache_maps && try_caching(partition)) && !is_slight) try_recomputing();
  }

  std::variant<Schedule, std::size_t> result() && {
    if (!best_) return min_bytes_;
    return std::move(*best_);
  }

 private:
  enum class Outcome : std::uint8_t { Fits, NoTilesFit, NoRoomForMaps };

  bool runs_on_host() const { return context_.backend.capabilities().runs_on_host(); }

  /// Tries a partition with cached maps. Returns whether it has any, and the host has memory for them. Small
  /// tiles leave more of the arena to the maps, which saves a GPU transfers and keeps the CPU nearer to its
  /// memory limit.
  bool try_caching(Partition partition) {
    partition.cache_maps(context_.backend.stores_fp16(context_.options.precision));
    const std::size_t map_bytes = min_map_bytes(partition);
    if (map_bytes == 0) return false;
    // The rest of the host's memory is left for images and for other programs.
    host_budget_ = context_.free_host_memory() / 8 * 7;
    if (map_bytes >= host_budget_ + (runs_on_host() ? 0 : limits_.budget)) return false;
    const std::size_t budget =
        runs_on_host() ? std::min({limits_.budget, context_.backend.capabilities().ample_arena_bytes,
                                   (host_budget_ - map_bytes) / 2})
                       : limits_.budget;
    PartitionTrials trials(std::move(partition), context_);
    if (context_.options.tile_side == 0) {
      constexpr double kMaxOverheadToAvoidSpills = 3;
      const double max_overhead = runs_on_host() ? kAcceptableOverhead : kMaxOverheadToAvoidSpills;
      try_schedule(trials, std::min(budget, limits_.budget / 4),
                   max_overhead * trials.partition->program_work());
      if (best_ && best_->overhead <= kNegligibleOverhead) return true;
    }
    const Outcome outcome = try_schedule(trials, budget);
    if (outcome == Outcome::NoTilesFit && !best_ && budget < limits_.budget)
      return try_schedule(trials, limits_.budget) != Outcome::NoRoomForMaps;
    return outcome != Outcome::NoRoomForMaps;
  }

  /// Tries one schedule, whose tiles take up to `tile_budget` bytes of the arena. The cached maps get the
  /// rest of the budget.
  Outcome try_schedule(PartitionTrials& trials, std::size_t tile_budget, double max_work = kAnyWork) {
    constexpr double kClearGain = 0.95;    // A schedule has to beat the best one by this factor.
    constexpr double kOverestimate = 1.3;  // Edge tiles have fewer halos than the middle one.
    const double program_work = std::max(trials.partition->program_work(), 1.0);
    const bool finds_min_bytes = limits_.finds_min_bytes && !best_ && tile_budget == limits_.budget;
    max_work = std::min(
        {max_work, kClearGain * best_estimate_, kOverestimate * limits_.max_overhead * program_work});
    Scheduler scheduler(trials, tile_budget, context_);
    std::optional<Schedule> found;
    if (scheduler.size_tiles(max_work, finds_min_bytes)) found = scheduler.plan_tiles();
    if (!found) {
      if (finds_min_bytes) min_bytes_ = std::min(min_bytes_, scheduler.min_bytes());
      return Outcome::NoTilesFit;
    }
    Schedule& schedule = *found;
    schedule.maps = PagedMaps(*schedule.partition, schedule.passes, limits_.budget - schedule.bytes());
    if (const std::size_t spilled = schedule.maps.host_bytes();
        spilled > 0 && spilled + (runs_on_host() ? schedule.bytes() : 0) > host_budget_)
      return Outcome::NoRoomForMaps;
    if (schedule.overhead > limits_.max_overhead) return Outcome::Fits;
    least_overhead_ = std::min(least_overhead_, schedule.overhead);
    if (const double cost = schedule.overhead * program_work + transfer_work(schedule);
        !best_ || cost < best_cost_) {
      best_cost_ = cost;
      best_estimate_ = scheduler.estimated_work();
      best_ = std::move(schedule);
    }
    return Outcome::Fits;
  }

  /// Returns the work that a GPU could do while the spilled maps are copied to the host and back.
  double transfer_work(const Schedule& schedule) const {
    constexpr double kFlopsPerByte = 1000;
    if (runs_on_host()) return 0;
    return 2 * kFlopsPerByte * static_cast<double>(schedule.maps.spilled_bytes());
  }

  const TilingLimits& limits_;
  const RunnerContext& context_;
  std::optional<Schedule> best_;
  double best_cost_ = 0;
  double best_estimate_ = kAnyWork;  ///< The `Scheduler::estimated_work` of `best_`.
  double least_overhead_ = kAnyWork;
  std::size_t host_budget_ = 0;
  std::size_t min_bytes_ = kNeverFits;
};

}  // namespace

std::int64_t Schedule::extra_passes() const {
  const auto is_tiled = [](const std::vector<PlannedTile>& pass) { return pass.size() > 1; };
  return std::max<std::int64_t>(std::ranges::count_if(passes, is_tiled) - 1, 0);
}

std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const TilingLimits& limits,
                                                  const RunnerContext& context) {
  const DataType accumulator_type =
      context.backend.capabilities().has_float64 ? DataType::Float64 : DataType::Float32;
  ScheduleSearch search(limits, context);
  std::optional<std::vector<Partition::Role>> tried;
  for (const std::size_t small_bytes : {std::size_t{0}, limits.budget / 128, limits.budget / 16}) {
    const Partition partition(lowered, small_bytes, accumulator_type);
    if (std::exchange(tried, partition.roles()) == partition.roles()) continue;
    search.try_partition(partition);
    if (context.options.tile_side > 0 ? search.has_found() : search.is_good_enough()) break;
  }
  return std::move(search).result();
}

}  // namespace impasto::tiles
