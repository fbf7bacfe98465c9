#pragma once

#include "graph/program.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// Something that a pass computes: the totals of a fold, or a storage.
struct Goal {
  int step = 0;  ///< The one that writes it.
  bool is_fold = false;
  Shape domain;  ///< The fold's, or the storage's grid. Each tile takes a box of it.
};

/// A lowered program, divided into passes. A pass computes its goals tile by tile, from what lies outside the
/// tiles: the inputs, large constants, and what earlier passes have kept. All else is computed again.
class Division {
 public:
  enum class Role : std::uint8_t { InTiles, SmallConstant, Given, Kept };

  /// Beside the totals of folds, it keeps storages of at most `small_bytes` that large ones lead to or stem
  /// from. That cuts off a branch that looks at a thumbnail of the whole picture.
  Division(Program lowered, std::size_t small_bytes);

  const Program& program() const { return program_; }
  Role role(StorageId storage) const { return roles_[storage]; }
  const Grid& grid(StorageId storage) const { return grids_[storage]; }
  const std::vector<std::vector<Goal>>& passes() const { return passes_; }
  std::size_t kept_bytes() const;

 private:
  void assign_roles(std::size_t small_bytes);
  void find_passes();

  Program program_;
  std::vector<Role> roles_;
  std::vector<Grid> grids_;
  std::vector<std::vector<Goal>> passes_;
};

}  // namespace impasto::tiles
