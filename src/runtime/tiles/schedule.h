// Chooses the passes and tiles with the least work that fit into a budget of memory.
#pragma once

#include <functional>
#include <memory>

#include "runtime/plan.h"
#include "runtime/tiles/tile.h"

namespace impasto::tiles {

/// Fuses and compiles a lowered program. Null if a tensor in it is too large for the kernels.
using Compiler = std::function<std::unique_ptr<Plan>(Program)>;

struct PlannedTile {
  int plan = 0;
  std::vector<Piece> inputs;
  std::vector<Piece> outputs;
};

struct Schedule {
  std::size_t bytes() const { return tile_bytes + division->kept_bytes(); }
  /// Of those over more than one tile.
  std::int64_t extra_passes() const;

  std::unique_ptr<Division> division;
  std::vector<std::unique_ptr<Plan>> plans;  ///< Tiles that look alike share one.
  std::vector<std::vector<PlannedTile>> passes;
  std::size_t tile_bytes = 0;  ///< The largest arena of the plans.
  /// The work of all tiles against that of the same passes uncut. Tiles overlap by what the network sees.
  double overhead = 1;
};

struct Demands {
  std::size_t budget = 0;  ///< In bytes.
  std::int64_t side = 0;   ///< See `SessionOptions::tile_side`.
};

/// The schedule or, if none fits, the bytes that the smallest would take.
std::variant<Schedule, std::size_t> find_schedule(const Program& lowered, const Demands& demands,
                                                  const Compiler& compile);

}  // namespace impasto::tiles
