#include "runtime/tiles/trials.h"

#include "passes/optimize.h"

namespace impasto::tiles {

std::unique_ptr<Plan> compile_tile(Program program, const RunnerContext& context) {
  const SessionOptions& options = context.options;
  optimize(program, context.backend, options.precision, options.fuse, context.fp32_nodes);
  if (has_huge_tensor(program)) return nullptr;
  return std::make_unique<Plan>(std::move(program), context.weights, context.backend, options.precision);
}

const PassTrials::Trial& PassTrials::trial(const TileGrid& grid) {
  if (const auto known = trials_.find(grid); known != trials_.end()) return known->second;
  Tile tile = pass_.tile(grid, grid.middle());
  return trials_[grid] = {tile.work * static_cast<double>(grid.count()),
                          &bytes_by_signature_[std::move(tile.signature)]};
}

double PassTrials::work(const TileGrid& grid) { return trial(grid).work; }

std::size_t PassTrials::arena_bytes(const TileGrid& grid) {
  std::optional<std::size_t>& bytes = *trial(grid).arena_bytes;
  if (!bytes) {
    std::unique_ptr<Plan> plan = compile_tile(pass_.tile(grid, grid.middle()).program, context_);
    bytes = plan ? plan->info().arena_bytes : kNeverFits;
    if (plan) last_plan_ = std::move(plan);
  }
  return *bytes;
}

PartitionTrials::PartitionTrials(Partition tried, const RunnerContext& context)
    : partition(std::make_shared<const Partition>(std::move(tried))) {
  for (const std::vector<PassOutput>& outputs : partition->passes())
    passes.emplace_back(Pass(*partition, outputs), context);
}

}  // namespace impasto::tiles
