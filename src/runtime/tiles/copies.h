// Decomposes a copy of a box between two dense arrays into the pitched 2D copies that queues support.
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

/// The offset and the pitch of evenly spaced rows in an array, in bytes.
struct PitchedOffset {
  /// Returns these rows in the array that begins at `start`.
  PitchedMemory in(PitchedMemory start) const;

  std::size_t offset = 0;
  std::size_t pitch = 0;
};

/// A pitched copy of `count` rows of `bytes` each, relative to the starts of two arrays.
struct BlockCopy {
  PitchedOffset to;
  PitchedOffset from;
  std::size_t bytes = 0;
  std::size_t count = 0;
};

/// Returns the fewest pitched copies that fill one box from another of equal extents.
std::vector<BlockCopy> copies_between(const ArrayBox& to, const ArrayBox& from, std::size_t element_bytes);

/// Sends `copies` to `sink`, for the arrays that begin at `to` and `from`.
void emit_copies(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory to, PitchedMemory from);

}  // namespace impasto::tiles
