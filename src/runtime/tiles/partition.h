#pragma once

#include <functional>

#include "graph/program.h"
#include "runtime/tiles/box.h"

namespace impasto::tiles {

/// A result that a pass computes and stores outside its tiles: a storage, or a global reduction's
/// accumulators.
struct PassOutput {
  int step = 0;  ///< The index of the step that writes it.
  bool is_global_reduction = false;
  /// The shape that is split among the tiles: the reduction's domain, or the storage's layout.
  Shape domain;
  int pass = 0;
  /// Whether the pass computes it anyway for its other outputs, so that it is best tiled to match those.
  bool is_byproduct = false;
};

/// A feature map that one pass stores at full size, so that later passes need not recompute it.
struct CachedMap {
  StorageId storage = 0;
  int first_pass = 0;
  int last_pass = 0;
};

/// A lowered program, partitioned into passes over the image. A pass computes its outputs tile by tile, from
/// the data outside the tiles: the inputs, large constants, and what earlier passes have stored. Everything
/// else is recomputed.
class Partition {
 public:
  /// Where a storage lives while the program runs in tiles.
  enum class Role : std::uint8_t {
    PerTile,        ///< Each tile computes the part of the storage that it needs.
    SmallConstant,  ///< Each tile's program holds the whole constant.
    External,       ///< The storage is an input or a large constant, of which tiles load parts.
    Resident,       ///< The storage is small, and stays in the arena for the whole frame.
    Cached,         ///< The storage is `PerTile` in the pass that writes it, and `External` after that.
  };

  /// Partitions a lowered program. The accumulators of global reductions are resident, and so are the
  /// storages of at most `small_bytes` that are computed from a large one or read to compute one. A branch
  /// whose tensors are small is thus computed once, not for each tile.
  Partition(Program lowered, std::size_t small_bytes, DataType accumulator_type = DataType::Float64);

  /// Caches the feature maps that one pass computes and a later one reads, unless they are cheap to
  /// recompute. With `as_fp16`, the maps that an untiled plan would store as float16 are cached as float16.
  void cache_maps(bool as_fp16);

  const Program& program() const { return program_; }
  Role role(StorageId storage) const { return roles_[storage]; }
  const std::vector<Role>& roles() const { return roles_; }
  const StorageLayout& layout(StorageId storage) const { return layouts_[storage]; }
  int writer(StorageId storage) const { return writers_[storage]; }
  StorageId result_of(int step) const { return outputs_of(program_.steps[step].primitive)[0]->storage; }
  /// Returns whether the tiles of `pass` compute `storage` rather than load it.
  bool is_computed_in(int pass, StorageId storage) const;
  /// Returns the element type in which a storage is held outside the tiles.
  DataType stored_type(StorageId storage) const { return stored_types_[storage]; }

  const std::vector<std::vector<PassOutput>>& passes() const { return passes_; }
  std::size_t resident_bytes() const;
  /// Returns the cached maps that need their own memory, which excludes the program's outputs.
  std::vector<CachedMap> maps() const;
  /// These return the estimated work of the program, and that of all passes with recomputation but without
  /// halos.
  double program_work() const;
  double work_of_passes() const;

 private:
  void append_steps(std::vector<Step> steps);
  void assign_roles(std::size_t small_bytes);
  void find_passes();
  /// Returns the steps that the outputs of a pass depend on, walking back only through the storages for which
  /// `follows` is true.
  std::vector<int> trace(int pass, const std::function<bool(StorageId)>& follows) const;
  bool is_output(StorageId storage) const;
  bool is_cheap_to_recompute(StorageId storage) const;
  void cache_map(StorageId storage);

  Program program_;
  DataType accumulator_type_;
  std::vector<bool> is_global_reduction_;  ///< Whether each step is a global reduction.
  std::vector<std::vector<PassOutput>> passes_;
  // These are indexed by storage.
  std::vector<Role> roles_;
  std::vector<StorageLayout> layouts_;
  std::vector<int> writers_;
  std::vector<DataType> stored_types_;
  /// Whether the storage is small and depends only on accumulators and constants.
  std::vector<bool> is_statistic_;
  /// The first pass that computes the storage. `cache_maps` fills this in.
  std::vector<int> first_passes_;
};

/// Returns a rough estimate of a step's time in flops, which includes a charge for memory traffic.
double work_of(const Primitive& primitive);

}  // namespace impasto::tiles
