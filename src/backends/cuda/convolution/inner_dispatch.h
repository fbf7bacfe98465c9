#pragma once

#include <vector>

#include "backends/backend.h"

namespace impasto::cuda {

/// The dispatch for a wrapped kernel, whose inputs the wrapping kernel prepares in its scratch memory.
class InnerDispatch {
 public:
  /// The storages from `first_extra` on lie at `offsets` in the outer scratch memory, and the inner kernel's
  /// own scratch memory lies at `scratch_offset`.
  InnerDispatch(const Dispatch& outer, StorageId first_extra, std::initializer_list<std::size_t> offsets,
                std::size_t scratch_offset)
      : storages_(outer.storages.begin(), outer.storages.begin() + first_extra), inner_(outer) {
    for (const std::size_t offset : offsets)
      storages_.push_back({outer.scratch.buffer, outer.scratch.offset + offset});
    inner_.storages = storages_;
    inner_.scratch.offset += scratch_offset;
  }
  InnerDispatch(const InnerDispatch&) = delete;
  InnerDispatch& operator=(const InnerDispatch&) = delete;

  void move_storage(StorageId storage, Location location) { storages_[storage] = location; }
  const Dispatch& get() const { return inner_; }

 private:
  std::vector<Location> storages_;
  Dispatch inner_;
};

}  // namespace impasto::cuda
