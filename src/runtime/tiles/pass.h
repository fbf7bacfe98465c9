#pragma once

#include <array>

#include "base/arithmetic.h"
#include "runtime/tiles/tile.h"

namespace impasto::tiles {

/// The grid of tiles of one pass. It splits two `extents`, which are those of the pass's costliest output,
/// into tiles of `tile_size`. The other outputs are split at the same fractions.
struct TileGrid {
  std::array<std::int64_t, 2> extents{1, 1};
  std::array<std::int64_t, 2> tile_size{1, 1};

  std::int64_t tiles_along(int direction) const {
    return divide_up(extents[direction], tile_size[direction]);
  }
  std::int64_t count() const { return tiles_along(0) * tiles_along(1); }
  /// Returns the index of the middle tile, which has neighbours on all sides if any tile does.
  std::int64_t middle() const { return (tiles_along(0) - 1) / 2 * tiles_along(1) + (tiles_along(1) - 1) / 2; }
  auto operator<=>(const TileGrid&) const = default;
};

/// One pass of a `Partition`, with the axes along which splitting its outputs saves work. The partition must
/// outlive it.
class Pass {
 public:
  Pass(const Partition& partition, const std::vector<PassOutput>& outputs);

  /// These return a grid of about `count` tiles, which are as square as possible or are full-width strips.
  TileGrid squares(std::int64_t count) const;
  TileGrid strips(std::int64_t count) const { return make_grid(count, 1); }
  TileGrid make_grid(std::int64_t rows, std::int64_t columns) const;

  /// Builds the program of the tile with this row-major index.
  Tile tile(const TileGrid& grid, std::int64_t index) const;

 private:
  struct TiledOutput {
    const PassOutput* output = nullptr;
    std::vector<int> axes;  ///< The axes to split, at most one for each direction of the grid.
  };

  std::vector<OutputRegion> regions(const TileGrid& grid, std::int64_t index) const;
  std::vector<int> axes_for_byproduct(const PassOutput& output) const;

  const Partition& partition_;
  std::vector<TiledOutput> outputs_;
  std::array<std::int64_t, 2> extents_{1, 1};
};

}  // namespace impasto::tiles
