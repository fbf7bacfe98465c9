#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "runtime/internals.h"

namespace impasto {

inline DataType type_of(const AnyTensor& tensor) {
  return std::visit([](const auto& each) { return each.type(); }, tensor);
}
inline const Shape& shape_of(const AnyTensor& tensor) {
  return std::visit([](const auto& each) -> const Shape& { return each.shape(); }, tensor);
}

/// The same device tensor, or a copy of a host one.
AnyTensor snapshot(const AnyTensor& tensor);

/// Refuses outputs of other types or shapes.
void check_outputs(const std::vector<TensorInfo>& expected, std::span<const AnyTensor> outputs);

/// One piece of queued work, in its place among the others that use the same device tensors. It keeps all its
/// tensors alive until it is done.
class Submission {
 public:
  /// Commands that follow run after the work that they must wait for.
  Submission(const Queue& queue, std::vector<AnyTensor> reads, std::vector<AnyTensor> writes);

  CommandQueue& commands() const { return commands_; }
  /// Queue a copy of a tensor that is read, and into one that is written.
  void copy_in(Location to, const AnyTensor& from) const;
  void copy_out(AnyTensor to, Location from) const;
  void keep(std::shared_ptr<const void> object) { in_use_->others.push_back(std::move(object)); }

  /// Starts the work. For `check`, see `Internals::add_check`.
  Fence start(std::function<void()> check = {}) &&;

 private:
  struct InUse {
    std::vector<AnyTensor> reads;
    std::vector<AnyTensor> writes;
    std::vector<std::shared_ptr<const void>> others;
  };

  void await(const Fence& fence) const;
  void inherit_checks(const Fence& fence);

  CommandQueue& commands_;
  std::shared_ptr<InUse> in_use_;
  std::unique_lock<std::mutex> order_;
  Internals::Signals checks_;
};

}  // namespace impasto
