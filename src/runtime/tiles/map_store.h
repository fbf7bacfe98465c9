#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"

namespace impasto::tiles {

/// The memory for feature maps that outlive the tiles which write them. Its blocks are in the arena as far as
/// they fit, and otherwise in host memory.
class MapStore {
 public:
  MapStore() = default;
  /// Places the blocks, so that those in the arena take at most `arena_budget` bytes.
  MapStore(std::span<const std::size_t> block_bytes, std::size_t arena_budget);

  std::size_t arena_bytes() const { return arena_bytes_; }
  std::size_t host_bytes() const { return host_bytes_; }

  /// Allocates the host memory. The blocks in the arena start at `in_arena`.
  void bind(Backend& backend, Location in_arena);
  /// Returns the address of a block. It is valid only after `bind`.
  PitchedMemory rows(std::size_t block) const;

 private:
  struct Place {
    bool is_in_arena = false;
    std::size_t offset = 0;
  };

  std::vector<Place> places_;
  std::size_t arena_bytes_ = 0;
  std::size_t host_bytes_ = 0;
  PitchedMemory arena_start_;
  PitchedMemory host_start_;
  std::shared_ptr<const void> host_memory_;
};

}  // namespace impasto::tiles
