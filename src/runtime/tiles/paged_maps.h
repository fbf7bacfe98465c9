// Paged storage for cached feature maps. Tiles run from top to bottom, so the top of a map that a pass reads
// is dead before the bottom of the map that it writes is live. Each page therefore has memory only from its
// first write to its last read, which takes about half the memory of whole maps.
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
  /// Finds the lifetime of each page from the tiles of all passes, and assigns its memory. Pages take up to
  /// `arena_budget` bytes of the arena, and the rest spill to host memory.
  PagedMaps(const Partition& partition, const std::vector<std::vector<PlannedTile>>& passes,
            std::size_t arena_budget);

  bool holds(StorageId storage) const { return pages_.contains(storage); }
  std::size_t arena_bytes() const { return store_.arena_bytes(); }
  std::size_t host_bytes() const { return store_.host_bytes(); }
  /// Returns the bytes that one frame writes to host memory.
  std::size_t spilled_bytes() const { return spilled_bytes_; }

  void bind(Backend& backend, Location in_arena) { store_.bind(backend, in_arena); }
  /// These send `sink` the copies from a map to a tile's array, and from the array to a map. Call them after
  /// `bind`.
  void load(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory tile, StorageId map) const;
  void store(CommandSink& sink, std::span<const BlockCopy> copies, StorageId map, PitchedMemory tile) const;

 private:
  struct Page {
    std::size_t first_use = std::numeric_limits<std::size_t>::max();
    std::size_t last_use = 0;
    std::size_t slot = 0;  ///< The index of the page's memory. The slots in the arena come first.
  };

  /// A part of a map that is contiguous in memory.
  struct ContiguousRun {
    PitchedMemory start;
    std::size_t bytes = 0;
  };

  void record_use(const Partition& partition, const StorageBox& piece, std::size_t time);
  /// Assigns a slot to each page, and returns the number of slots.
  std::size_t assign_slots();
  ContiguousRun run_at(StorageId map, std::size_t offset) const;
  /// Splits a copy from `map` wherever the map's pages are not contiguous.
  std::vector<RowCopy> split(const BlockCopy& copy, PitchedMemory tile, StorageId map) const;

  std::map<StorageId, std::vector<Page>> pages_;
  std::size_t page_bytes_ = 0;
  std::size_t arena_slots_ = 0;
  std::size_t spilled_bytes_ = 0;
  MapStore store_;  ///< Block 0 holds the slots in the arena, and block 1 the spilled slots.
};

/// Returns the peak size of the maps that are live between two passes, which is a lower bound for their
/// pages.
std::size_t min_map_bytes(const Partition& partition);

}  // namespace impasto::tiles
