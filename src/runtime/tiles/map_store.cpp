#include "runtime/tiles/map_store.h"

#include "base/arithmetic.h"

namespace impasto::tiles {

MapStore::MapStore(std::span<const std::size_t> block_bytes, std::size_t arena_budget) {
  for (const std::size_t bytes : block_bytes) {
    const bool is_in_arena = round_up(arena_bytes_, kStorageAlignment) + bytes <= arena_budget;
    std::size_t& end = is_in_arena ? arena_bytes_ : host_bytes_;
    places_.push_back({is_in_arena, round_up(end, kStorageAlignment)});
    end = places_.back().offset + bytes;
  }
}

void MapStore::bind(Backend& backend, Location in_arena) {
  arena_start_ = dense_rows(in_arena);
  if (host_bytes_ == 0) return;
  // The CPU back end's buffers use huge pages, and a GPU copies pinned memory without blocking the host.
  if (backend.capabilities().runs_on_host()) {
    const std::shared_ptr<Buffer> buffer = backend.allocate(host_bytes_);
    host_start_ = dense_rows(Location{buffer.get()});
    host_memory_ = buffer;
  } else {
    const auto pinned = std::make_shared<Tensor>(
        backend.host_tensor(DataType::UInt8, {static_cast<std::int64_t>(host_bytes_)}));
    host_start_ = dense_rows(*pinned);
    host_memory_ = pinned;
  }
}

PitchedMemory MapStore::rows(std::size_t block) const {
  PitchedMemory rows = places_[block].is_in_arena ? arena_start_ : host_start_;
  rows.handle = static_cast<std::byte*>(rows.handle) + places_[block].offset;
  return rows;
}

}  // namespace impasto::tiles
