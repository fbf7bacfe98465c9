#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"

namespace impasto::tiles {

/// The memory of feature maps that outlive the tiles which write them. As many of its blocks as fit lie in
/// the arena, and the others in host memory.
class MapStore {
 public:
  MapStore() = default;
  /// The blocks in the arena take no more than `arena_share` bytes.
  MapStore(std::span<const std::size_t> block_bytes, std::size_t arena_share);

  std::size_t arena_bytes() const { return arena_bytes_; }
  std::size_t host_bytes() const { return host_bytes_; }

  /// Allocates the host memory. The arena's part starts at `in_arena`.
  void bind(Backend& backend, Location in_arena);
  /// After that, gives the first byte of a block.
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
