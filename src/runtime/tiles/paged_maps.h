// Tiles go down the picture, so the top of a map that a pass reads is dead before the bottom of the map that
// it writes is born. Maps are therefore kept in pages, each of which has memory only from its first write to
// its last read. That takes about half of what whole maps would.
#pragma once

#include <limits>
#include <map>

#include "runtime/tiles/copies.h"
#include "runtime/tiles/map_store.h"
#include "runtime/tiles/tile.h"

namespace impasto::tiles {

class PagedMaps {
 public:
  PagedMaps() = default;
  /// Follows the tiles of a division's passes. Pages take up to `arena_share` bytes of the arena, and host
  /// memory after that.
  PagedMaps(const Division& division, const std::vector<std::vector<PlannedTile>>& passes,
            std::size_t arena_share);

  bool holds(StorageId storage) const { return pages_.contains(storage); }
  std::size_t arena_bytes() const { return store_.arena_bytes(); }
  std::size_t host_bytes() const { return store_.host_bytes(); }
  /// The bytes that a frame writes to host memory.
  std::size_t spilled_bytes() const { return spilled_bytes_; }

  void bind(Backend& backend, Location in_arena) { store_.bind(backend, in_arena); }
  /// After that, these give `sink` the copies from a map to a tile's array, and the other way.
  void load(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory tile, StorageId map) const;
  void store(CommandSink& sink, std::span<const BlockCopy> copies, StorageId map, PitchedMemory tile) const;

 private:
  struct Page {
    std::size_t first_use = std::numeric_limits<std::size_t>::max();
    std::size_t last_use = 0;
    std::size_t slot = 0;  ///< Those in the arena come first.
  };

  /// Memory in which a map goes on without a break.
  struct Extent {
    PitchedMemory start;
    std::size_t bytes = 0;
  };

  void note_use(const Division& division, const Piece& piece, std::size_t time);
  /// Gives the number of slots.
  std::size_t assign_slots();
  Extent extent_at(StorageId map, std::size_t offset) const;
  /// Splits a copy that is from `map` where its memory breaks.
  std::vector<RowCopy> split(const BlockCopy& copy, PitchedMemory tile, StorageId map) const;

  std::map<StorageId, std::vector<Page>> pages_;
  std::size_t page_bytes_ = 0;
  std::size_t arena_slots_ = 0;
  std::size_t spilled_bytes_ = 0;
  MapStore store_;  ///< It has a block for the slots in the arena, and one for the others.
};

/// Gives the bytes of the maps that lie between two passes, at most. No pages could take less.
std::size_t least_map_bytes(const Division& division);

}  // namespace impasto::tiles
