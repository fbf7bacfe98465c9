#pragma once

#include <span>
#include <string>

#include "runtime/tiles/partition.h"

namespace impasto::tiles {

/// A box of a storage of the partitioned program, which a tile loads or stores.
struct StorageBox {
  StorageId storage = 0;
  Box box;
  /// The box that the tile's local storage holds. For an output, it may include a halo around `box`.
  Box local_box = box;
};

/// The box of a pass output's domain that one tile computes.
struct OutputRegion {
  const PassOutput* output = nullptr;
  Box box;
};

/// The program that computes one tile. It is in lowered form, and is fused and planned like any other
/// program.
struct Tile {
  Program program;
  std::vector<StorageBox> inputs;  ///< The boxes that the program's inputs and outputs correspond to.
  std::vector<StorageBox> outputs;
  double work = 0;  ///< The sum of `work_of` over the tile's steps.
  /// A key for sharing plans: tiles of one partition with equal signatures have the same program.
  std::string signature;
};

/// A tile in a schedule, where a compiled plan has replaced its program.
struct PlannedTile {
  int plan = 0;  ///< An index into the schedule's plans.
  std::vector<StorageBox> inputs;
  std::vector<StorageBox> outputs;
};

/// Builds the tile that computes `regions`, which must all belong to one pass.
Tile build_tile(const Partition& partition, std::span<const OutputRegion> regions);

}  // namespace impasto::tiles
