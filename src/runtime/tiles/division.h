#pragma once

#include <functional>

#include "graph/program.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// Something that a pass computes: the totals of a fold, or a storage.
struct Goal {
  int step = 0;  ///< The one that writes it.
  bool is_fold = false;
  Shape domain;  ///< The fold's, or the storage's grid. Each tile takes a box of it.
  int pass = 0;
  /// Whether the pass computes it anyway for its other goals, so that it is best cut as those are.
  bool follows = false;
};

/// A feature map that one pass writes whole, so that later ones need not compute it again.
struct KeptMap {
  StorageId storage = 0;
  int first_pass = 0;
  int last_pass = 0;
};

/// A lowered program, divided into passes. A pass computes its goals tile by tile, from what lies outside the
/// tiles: the inputs, large constants, and what earlier passes have kept. All else is computed again.
class Division {
 public:
  enum class Role : std::uint8_t {
    InTiles,        ///< Each tile computes the part that it needs.
    SmallConstant,  ///< Each tile's program holds all of it.
    Given,          ///< An input, or a large constant.
    Kept,           ///< A small storage, which stays in the arena for the whole frame.
    Map,            ///< `InTiles` in the pass that writes it, and `Given` after that.
  };

  /// Beside the totals of folds, it keeps storages of at most `small_bytes` that large ones lead to or stem
  /// from. That cuts off a branch that looks at a thumbnail of the whole picture.
  Division(Program lowered, std::size_t small_bytes, DataType total_type = DataType::Float64);

  /// Keeps the maps that a pass computes and a later one reads, unless they are cheap to compute again. With
  /// `as_halves`, those that a whole plan would store as float16 are kept so.
  void keep_maps(bool as_halves);

  const Program& program() const { return program_; }
  Role role(StorageId storage) const { return roles_[storage]; }
  const Grid& grid(StorageId storage) const { return grids_[storage]; }
  int writer(StorageId storage) const { return writers_[storage]; }
  StorageId result_of(int step) const { return outputs_of(program_.steps[step].primitive)[0]->storage; }
  bool is_computed_in(int pass, StorageId storage) const;
  /// The type of a storage's elements outside the tiles.
  DataType stored_type(StorageId storage) const { return stored_types_[storage]; }

  const std::vector<std::vector<Goal>>& passes() const { return passes_; }
  std::size_t kept_bytes() const;
  /// Gives the maps that need memory of their own, which those that are outputs of the program do not.
  std::vector<KeptMap> maps() const;
  /// These give the work of the program, and that of all its passes before they are cut into tiles.
  double program_work() const;
  double work_of_passes() const;

 private:
  void append_steps(std::vector<Step> steps);
  void assign_roles(std::size_t small_bytes);
  void find_passes();
  /// Gives the steps that the goals of a pass lead back to, through the storages for which `enters` holds.
  std::vector<int> trace(int pass, const std::function<bool(StorageId)>& enters) const;
  bool is_output(StorageId storage) const;
  bool is_cheap_to_repeat(StorageId storage) const;
  void keep_map(StorageId storage);

  Program program_;
  DataType total_type_;
  std::vector<bool> is_fold_;  ///< By step.
  std::vector<std::vector<Goal>> passes_;
  // These are indexed by storage.
  std::vector<Role> roles_;
  std::vector<Grid> grids_;
  std::vector<int> writers_;
  std::vector<DataType> stored_types_;
  std::vector<bool> is_statistic_;  ///< Whether it is small, and stems from totals and constants alone.
  std::vector<int> first_passes_;   ///< The first pass that computes it, once maps are kept.
};

/// Gives a rough measure of a step's time, in flops.
double work_of(const Primitive& primitive);

}  // namespace impasto::tiles
