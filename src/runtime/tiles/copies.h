// Copies of boxes between dense arrays, as the pitched copies that queues have.
#pragma once

#include <vector>

#include "runtime/runner.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// A box in a dense row-major array.
struct ArrayBox {
  Shape shape;
  Box box = whole(shape);
};

/// Evenly spaced rows in an array, in bytes.
struct RowsInArray {
  /// Gives the rows in the array at `start`.
  PitchedMemory in(PitchedMemory start) const;

  std::size_t offset = 0;
  std::size_t pitch = 0;
};

/// A copy of `count` rows of `bytes` each.
struct BlockCopy {
  RowsInArray to;
  RowsInArray from;
  std::size_t bytes = 0;
  std::size_t count = 0;
};

/// Gives the fewest copies that fill one box from another of equal extents.
std::vector<BlockCopy> copies_between(const ArrayBox& to, const ArrayBox& from, std::size_t element_bytes);

/// Gives `sink` those copies, for the arrays at `to` and `from`.
void emit_copies(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory to, PitchedMemory from);

}  // namespace impasto::tiles
