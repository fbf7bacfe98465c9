#pragma once

#include <map>
#include <optional>

#include "runtime/tiles/pass.h"
#include "runtime/tiles/schedule.h"

namespace impasto::tiles {

/// Fuses and plans a tile's program. Returns null if a tensor is too large for the kernels.
std::unique_ptr<Plan> compile_tile(Program program, const RunnerContext& context);

/// Measures grids of one pass by their middle tile. It remembers the results, which the searches for several
/// budgets share.
class PassTrials {
 public:
  PassTrials(Pass pass, const RunnerContext& context) : pass_(std::move(pass)), context_(context) {}

  const Pass& pass() const { return pass_; }
  /// Returns the work of all tiles. It treats each as a middle tile, and so overestimates.
  double work(const TileGrid& grid);
  double untiled_work() { return work(pass_.strips(1)); }
  /// Returns the arena size of the middle tile, or `kNeverFits`.
  std::size_t arena_bytes(const TileGrid& grid);

 private:
  struct Trial {
    double work = 0;
    /// Different grids often have the same middle tile, and so point to the same size.
    std::optional<std::size_t>* arena_bytes = nullptr;
  };

  const Trial& trial(const TileGrid& grid);

  Pass pass_;
  const RunnerContext& context_;
  std::map<TileGrid, Trial> trials_;
  std::map<std::string, std::optional<std::size_t>> bytes_by_signature_;
  /// The last trial plan, which keeps the pass's packed weights alive for the next one.
  std::unique_ptr<Plan> last_plan_;
};

/// A partition, with the trials of its passes.
struct PartitionTrials {
  PartitionTrials(Partition tried, const RunnerContext& context);

  std::shared_ptr<const Partition> partition;
  std::vector<PassTrials> passes;
};

}  // namespace impasto::tiles
