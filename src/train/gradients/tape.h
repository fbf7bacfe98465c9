#pragma once

#include <span>
#include <unordered_map>

#include "graph/program_builder.h"

namespace impasto::train {

/// Accumulates gradients by storage. Slices, transposes and broadcasts are views and not steps, so they are
/// differentiated here: a step adds a gradient through the view that it read, and the storage's producer
/// fetches the sum through its own view.
class Tape {
 public:
  Tape(ProgramBuilder& builder, std::span<const Value> parameters);

  Value value(const View& view) const { return {view, &builder_}; }
  /// Returns whether the view depends on a parameter.
  bool requires_grad(const View& view) const {
    return view.storage < std::ssize(requires_grad_) && requires_grad_[view.storage];
  }
  bool has_gradient(const View& view) const { return contributions_.contains(view.storage); }

  /// Accumulates `gradient`, which is broadcast to the shape of `read`. It is dropped unless `read` requires
  /// a gradient.
  void add(const View& read, const Value& gradient);
  /// Returns the accumulated gradient of `whole`, which must cover its whole storage.
  Value gradient(const View& whole) const;

  /// Returns the offset of each of the view's elements in its storage, as int64.
  Value positions(const View& view) const;
  /// Scatter-adds gradients at offsets in the storage, which may repeat.
  void add_at(StorageId storage, const Value& positions, const Value& gradient);

 private:
  /// One term of a storage's gradient, laid out as the view `whole`, which covers the storage.
  struct Contribution {
    View whole;
    Value gradient;
  };

  std::int64_t count_of(StorageId storage) const { return builder_.program().storages[storage].count; }
  bool add_box(const View& read, const Value& gradient);
  Value viewed_as(const Contribution& term, const View& whole) const;

  ProgramBuilder& builder_;
  std::vector<bool> requires_grad_;
  std::unordered_map<StorageId, std::vector<Contribution>> contributions_;
};

}  // namespace impasto::train
