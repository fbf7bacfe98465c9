#include "runtime/tiles/scheduler.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "base/fail.h"
#include "passes/optimize.h"

namespace impasto::tiles {
namespace {

constexpr std::int64_t kMaxTiles = 1 << 16;

/// The rows and columns of the largest input, taken to be its two longest axes.
std::array<std::int64_t, 2> picture_extents(const Program& program) {
  if (program.inputs.empty()) return {1, 1};
  Shape shape = with_rank(std::ranges::max(program.inputs, {}, &View::count), 2).shape;
  while (shape.size() > 2) shape.erase(std::ranges::min_element(shape));
  return {shape[0], shape[1]};
}

double work_of_tiles(const Pass& pass, const Lattice& lattice) {
  return pass.tile(lattice, lattice.middle()).work * static_cast<double>(lattice.count());
}

double uncut_work_of(const Pass& pass) { return work_of_tiles(pass, pass.strips(1)); }

/// Gives the first index below `end` that passes a monotonic test, or `end`. It tries those around `guess`
/// first.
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

Scheduler::Scheduler(std::shared_ptr<const Division> division, std::size_t budget,
                     const RunnerContext& context)
    : budget_(budget),
      context_(context),
      schedule_{std::move(division)},
      kept_bytes_(schedule_.resident_bytes()) {
  for (const std::vector<Goal>& goals : schedule_.division->passes())
    passes_.emplace_back(*schedule_.division, goals);
}

bool Scheduler::size_tiles(double most_work) {
  const std::int64_t side = context_.options.tile_side;
  std::size_t bytes_for_side = 0;
  if (side > 0 && !schedule_.division->maps().empty()) {
    for (const Pass& pass : passes_)
      bytes_for_side = std::max(bytes_for_side, bytes_of(pass, lattice_for_side(pass, side)));
  }
  for (const Pass& pass : passes_) {
    ladders_.push_back(side > 0 ? ladder_for_side(pass, std::min(bytes_for_side, budget_))
                                : best_ladder(pass));
    least_bytes_ = std::max(least_bytes_, ladders_.back().bytes);
    estimated_work_ += ladders_.back().work;
    if (estimated_work_ > most_work) return false;
  }
  return least_bytes_ <= budget_;
}

std::optional<Schedule> Scheduler::cut_tiles() {
  for (std::size_t index = 0; index < passes_.size(); ++index) {
    const Pass& pass = passes_[index];
    const std::vector<Lattice>& rungs = ladders_[index].rungs;
    std::size_t bytes = add_tiles(pass, rungs.front());
    // A tile at an edge fuses otherwise than the middle one, and may need more.
    for (const Lattice& finer : std::span(rungs).subspan(1)) {
      if (bytes <= budget_ || work_of_tiles(pass, finer) > kMaxOverhead * uncut_work_of(pass)) break;
      bytes = add_tiles(pass, finer);
    }
    least_bytes_ = std::max(least_bytes_, bytes);
    if (bytes > budget_) return std::nullopt;
  }
  schedule_.overhead = work_ / std::max(schedule_.division->program_work(), 1.0);
  return std::move(schedule_);
}

/// Gives null if a tensor is too large for the kernels.
std::unique_ptr<Plan> Scheduler::compile(Program program) const {
  const SessionOptions& options = context_.options;
  optimize(program, context_.backend, options.precision, options.fuse, context_.wide_nodes);
  if (has_huge_tensor(program)) return nullptr;
  return std::make_unique<Plan>(std::move(program), context_.weights, context_.backend, options.precision);
}

std::size_t Scheduler::bytes_of(const Plan* plan) const {
  return plan != nullptr ? plan->info().arena_bytes + kept_bytes_ : kNever;
}

std::size_t Scheduler::bytes_of(const Pass& pass, const Lattice& lattice) {
  std::unique_ptr<Plan> plan = compile(pass.tile(lattice, lattice.middle()).program);
  const std::size_t bytes = bytes_of(plan.get());
  if (plan) last_trial_ = std::move(plan);
  return bytes;
}

Scheduler::Ladder Scheduler::climb(const Pass& pass, TileShape shape) {
  std::vector<Lattice> rungs;
  for (std::int64_t count = 1; count <= kMaxTiles; count += divide_up<std::int64_t>(count, 4))
    rungs.push_back(shape == TileShape::Squares ? pass.squares(count) : pass.strips(count));
  rungs.erase(std::unique(rungs.begin(), rungs.end()), rungs.end());

  std::map<int, std::size_t> known_bytes;
  const auto bytes_at = [&](int rung) {
    if (!known_bytes.contains(rung)) known_bytes[rung] = bytes_of(pass, rungs[rung]);
    return known_bytes[rung];
  };
  const double most_work = kMaxOverhead * uncut_work_of(pass);
  const auto is_too_fine = [&](int rung) { return rung > 0 && work_of_tiles(pass, rungs[rung]) > most_work; };
  std::int64_t& latest_count = latest_counts_[static_cast<int>(shape)];
  const auto guess =
      std::ranges::find_if(rungs, [&](const Lattice& rung) { return rung.count() >= latest_count; });
  int first = first_passing(static_cast<int>(rungs.size()) - 1, static_cast<int>(guess - rungs.begin()),
                            [&](int rung) { return is_too_fine(rung) || bytes_at(rung) <= budget_; });
  if (is_too_fine(first)) --first;
  latest_count = rungs[first].count();
  return {{rungs.begin() + first, rungs.end()}, bytes_at(first), work_of_tiles(pass, rungs[first])};
}

/// Strips win where a graph has flattened its pictures, so that a tile needs whole rows anyway.
Scheduler::Ladder Scheduler::best_ladder(const Pass& pass) {
  Ladder squares = climb(pass, TileShape::Squares);
  if (squares.bytes <= budget_ && squares.work <= kFairOverhead * uncut_work_of(pass)) return squares;
  const auto cost = [&](const Ladder& ladder) {
    return std::pair(std::max(ladder.bytes, budget_), ladder.work);
  };
  return std::ranges::min(squares, climb(pass, TileShape::Strips), {}, cost);
}

Lattice Scheduler::lattice_for_side(const Pass& pass, std::int64_t side) const {
  const auto [rows, columns] = picture_extents(schedule_.division->program());
  const Lattice lattice = pass.lattice(divide_up(rows, side), divide_up(columns, side));
  if (lattice.count() > kMaxTiles) fail("tiles of {} pixels a side would be more than {}", side, kMaxTiles);
  return lattice;
}

/// The side that the options ask for would leave only a few pixels of a reduced map in each tile, so the
/// tiles grow while they take less than `most_bytes`.
Scheduler::Ladder Scheduler::ladder_for_side(const Pass& pass, std::size_t most_bytes) {
  std::int64_t side = context_.options.tile_side;
  std::vector<Lattice> rungs{lattice_for_side(pass, side)};
  while (most_bytes > 0 && rungs.front().count() > 1) {
    const Lattice coarser = lattice_for_side(pass, side *= 2);
    if (bytes_of(pass, coarser) >= most_bytes) break;
    rungs.insert(rungs.begin(), coarser);
  }
  return {.rungs = rungs, .work = work_of_tiles(pass, rungs.front())};
}

/// Adds nothing if a tile does not fit. Gives the bytes of that one, or else of the largest.
std::size_t Scheduler::add_tiles(const Pass& pass, const Lattice& lattice) {
  std::vector<std::unique_ptr<Plan>>& plans = schedule_.plans;
  const std::size_t earlier_plans = plans.size();
  std::unordered_map<std::string, int> known;
  std::vector<PlannedTile> tiles;
  std::size_t bytes = kept_bytes_;
  double work = 0;
  for (std::int64_t index = 0; index < lattice.count(); ++index) {
    Tile tile = pass.tile(lattice, index);
    const auto [entry, is_new] = known.emplace(std::move(tile.signature), plans.size());
    if (is_new) bytes = std::max(bytes, bytes_of(plans.emplace_back(compile(std::move(tile.program))).get()));
    if (bytes > budget_) {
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

}  // namespace impasto::tiles
