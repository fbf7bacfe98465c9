#pragma once

#include <span>
#include <unordered_map>

#include "graph/program_builder.h"

namespace impasto::train {

/// Collects gradients by storage. Slices, transposes and broadcasts are no steps, so their gradients arise
/// here: a step reads a storage through any view, and its writer asks for the sum through another.
class Tape {
 public:
  Tape(ProgramBuilder& builder, std::span<const Value> parameters);

  Value value(const View& view) const { return {view, &builder_}; }
  /// Whether the view depends on a parameter.
  bool wants(const View& view) const { return view.storage < std::ssize(wanted_) && wanted_[view.storage]; }
  bool has(const View& view) const { return terms_.contains(view.storage); }

  /// `gradient` repeats to the shape of `read`. It is dropped unless it is wanted.
  void add(const View& read, const Value& gradient);
  /// `whole` is all of its storage.
  Value gradient(const View& whole) const;

  /// Of the view's elements in their storage, as int64.
  Value positions(const View& view) const;
  /// Adds gradients at such positions, which may repeat.
  void add_at(StorageId storage, const Value& positions, const Value& gradient);

 private:
  /// A gradient for the elements of a view that is all of its storage.
  struct Term {
    View whole;
    Value gradient;
  };

  std::int64_t count_of(StorageId storage) const { return builder_.program().storages[storage].count; }
  bool add_box(const View& read, const Value& gradient);
  Value seen_as(const Term& term, const View& whole) const;

  ProgramBuilder& builder_;
  std::vector<bool> wanted_;
  std::unordered_map<StorageId, std::vector<Term>> terms_;
};

}  // namespace impasto::train
