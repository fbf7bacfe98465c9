#include "runtime/tiles/scheduler.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/fail.h"

namespace impasto::tiles {
namespace {

constexpr std::int64_t kMaxTiles = 1 << 16;

/// Returns the height and width of the largest input, which are taken to be its two longest axes.
std::array<std::int64_t, 2> picture_extents(const Program& program) {
  if (program.inputs.empty()) return {1, 1};
  Shape shape = with_rank(std::ranges::max(program.inputs, {}, &View::count), 2).shape;
  while (shape.size() > 2) shape.erase(std::ranges::min_element(shape));
  return {shape[0], shape[1]};
}

/// Returns the first index below `end` that passes a monotonic test, or `end`. It probes around `guess`
/// before it bisects.
template <class Test>
int first_passing(int end, int guess, const Test& passes) {
  int begin = 0;
  for (const int index : {guess, guess - 1, guess + 1}) {
    if (index < begin || index >= end) continue;
    if (passes(index)) {
      end = index;
    } else {
      begin = index + 1;
    }
  }
  const auto indices = std::views::iota(begin, end);
  const auto fails = [&](int index) { return !passes(index); };
  return begin + static_cast<int>(std::ranges::partition_point(indices, fails) - indices.begin());
}

}  // namespace

Scheduler::Scheduler(PartitionTrials& trials, std::size_t budget, const RunnerContext& context)
    : passes_(trials.passes),
      budget_(budget),
      context_(context),
      schedule_{trials.partition},
      resident_bytes_(schedule_.persistent_bytes()),
      candidates_(passes_.size()) {}

bool Scheduler::size_tiles(double max_work, bool finds_min_bytes) {
  const std::int64_t side = context_.options.tile_side;
  std::size_t bytes_for_side = 0;
  for (PassTrials& trials : passes_) {
    estimated_work_ += trials.untiled_work();
    if (side > 0 && !schedule_.partition->maps().empty())
      bytes_for_side =
          std::max(bytes_for_side, with_resident(trials.arena_bytes(grid_for_side(trials.pass(), side))));
  }
  // The last pass goes first. If passes recompute earlier layers, it is the likeliest to fail.
  for (std::size_t index = passes_.size(); index-- > 0;) {
    PassTrials& trials = passes_[index];
    const double spare_work = finds_min_bytes ? kAnyWork : max_work - estimated_work_;
    const GridCandidates& found = candidates_[index] =
        side > 0 ? candidates_for_side(trials, std::min(bytes_for_side, budget_))
                 : best_candidates(trials, trials.untiled_work() + spare_work);
    if (found.bytes <= allowed_bytes()) estimated_work_ += found.work - trials.untiled_work();
    min_bytes_ = estimated_work_ > max_work ? kNeverFits : std::max(min_bytes_, found.bytes);
    if (min_bytes_ == kNeverFits || (min_bytes_ > budget_ && !finds_min_bytes)) return false;
  }
  return min_bytes_ <= budget_;
}

std::optional<Schedule> Scheduler::plan_tiles() {
  for (std::size_t index = 0; index < passes_.size(); ++index) {
    PassTrials& trials = passes_[index];
    const std::vector<TileGrid>& grids = candidates_[index].grids;
    std::size_t bytes = add_tiles(trials.pass(), grids.front());
    // An edge tile fuses differently from the middle one, and may need more memory.
    for (const TileGrid& finer : std::span(grids).subspan(1)) {
      if (bytes <= budget_ || trials.work(finer) > kMaxOverhead * trials.untiled_work()) break;
      bytes = add_tiles(trials.pass(), finer);
    }
    min_bytes_ = std::max(min_bytes_, bytes);
    if (bytes > budget_) return std::nullopt;
  }
  schedule_.overhead = work_ / std::max(schedule_.partition->program_work(), 1.0);
  return std::move(schedule_);
}

std::size_t Scheduler::with_resident(std::size_t tile_bytes) const {
  return tile_bytes == kNeverFits ? kNeverFits : tile_bytes + resident_bytes_;
}

/// Searches grids of one tile shape, whose tile counts grow by about 25% per level, for the coarsest that
/// fits the budget. It tries none that does more than `max_work`.
Scheduler::GridCandidates Scheduler::search_grids(PassTrials& trials, TileShape shape, double max_work) {
  std::vector<TileGrid> grids;
  for (std::int64_t count = 1; count <= kMaxTiles; count += divide_up<std::int64_t>(count, 4))
    grids.push_back(shape == TileShape::Squares ? trials.pass().squares(count) : trials.pass().strips(count));
  grids.erase(std::unique(grids.begin(), grids.end()), grids.end());

  const auto bytes_at = [&](int level) { return with_resident(trials.arena_bytes(grids[level])); };
  const auto is_too_fine = [&](int level) { return level > 0 && trials.work(grids[level]) > max_work; };
  std::int64_t& latest_count = latest_counts_[static_cast<int>(shape)];
  const auto guess =
      std::ranges::find_if(grids, [&](const TileGrid& grid) { return grid.count() >= latest_count; });
  int first =
      first_passing(static_cast<int>(grids.size()) - 1, static_cast<int>(guess - grids.begin()),
                    [&](int level) { return is_too_fine(level) || bytes_at(level) <= allowed_bytes(); });
  if (is_too_fine(first)) --first;
  latest_count = grids[first].count();
  return {{grids.begin() + first, grids.end()}, bytes_at(first), trials.work(grids[first])};
}

/// Chooses between squares and strips. Strips win where a graph flattens its images, so that a tile needs
/// whole rows anyway.
Scheduler::GridCandidates Scheduler::best_candidates(PassTrials& trials, double max_work) {
  max_work = std::min(max_work, kMaxOverhead * trials.untiled_work());
  GridCandidates squares = search_grids(trials, TileShape::Squares, max_work);
  if (squares.bytes <= allowed_bytes() && squares.work <= kAcceptableOverhead * trials.untiled_work())
    return squares;
  const auto cost = [&](const GridCandidates& candidates) {
    return std::pair(std::max(candidates.bytes, allowed_bytes()), candidates.work);
  };
  return std::ranges::min(squares, search_grids(trials, TileShape::Strips, max_work), {}, cost);
}

TileGrid Scheduler::grid_for_side(const Pass& pass, std::int64_t side) const {
  const auto [rows, columns] = picture_extents(schedule_.partition->program());
  const TileGrid grid = pass.make_grid(divide_up(rows, side), divide_up(columns, side));
  if (grid.count() > kMaxTiles) fail("tiles of {} pixels a side would be more than {}", side, kMaxTiles);
  return grid;
}

/// Returns the grids for `SessionOptions::tile_side`. That side would leave only a few pixels of a
/// downsampled map in each tile, so the side doubles while a tile takes less than `max_bytes`.
Scheduler::GridCandidates Scheduler::candidates_for_side(PassTrials& trials, std::size_t max_bytes) {
  const Pass& pass = trials.pass();
  std::int64_t side = context_.options.tile_side;
  std::vector<TileGrid> grids{grid_for_side(pass, side)};
  while (max_bytes > 0 && grids.front().count() > 1) {
    const TileGrid coarser = grid_for_side(pass, side *= 2);
    if (with_resident(trials.arena_bytes(coarser)) >= max_bytes) break;
    grids.insert(grids.begin(), coarser);
  }
  return {.grids = grids, .work = trials.work(grids.front())};
}

/// Plans all tiles of a pass and adds them to the schedule, and returns the bytes of the largest. If a tile
/// does not fit, it adds nothing and returns that tile's bytes.
std::size_t Scheduler::add_tiles(const Pass& pass, const TileGrid& grid) {
  std::vector<std::unique_ptr<Plan>>& plans = schedule_.plans;
  const std::size_t earlier_plans = plans.size();
  std::unordered_map<std::string, int> known;
  std::vector<PlannedTile> tiles;
  std::size_t bytes = resident_bytes_;
  double work = 0;
  for (std::int64_t index = 0; index < grid.count(); ++index) {
    Tile tile = pass.tile(grid, index);
    const auto [entry, is_new] = known.emplace(std::move(tile.signature), plans.size());
    if (is_new) {
      const Plan* plan = plans.emplace_back(compile_tile(std::move(tile.program), context_)).get();
      bytes = std::max(bytes, plan != nullptr ? with_resident(plan->info().arena_bytes) : kNeverFits);
    }
    if (bytes > budget_) {
      plans.resize(earlier_plans);
      return bytes;
    }
    work += tile.work;
    tiles.push_back({entry->second, std::move(tile.inputs), std::move(tile.outputs)});
  }
  work_ += work;
  schedule_.passes.push_back(std::move(tiles));
  schedule_.tile_bytes = std::max(schedule_.tile_bytes, bytes - resident_bytes_);
  return bytes;
}

}  // namespace impasto::tiles
