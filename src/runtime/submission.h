#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "runtime/argument.h"
#include "runtime/internals.h"

namespace impasto {

/// One piece of queued work, in its place among the others that use the same device tensors. It keeps all its
/// tensors alive until it is done.
class Submission {
 public:
  /// Commands that follow run after the work that they must wait for.
  Submission(const Queue& queue, std::vector<Argument> reads, std::vector<Argument> writes);

  CommandQueue& commands() const { return commands_; }
  /// Queue a copy of a tensor that is read, and into one that is written.
  void copy_in(Location to, const Argument& from) const;
  void copy_out(const Argument& to, Location from) const;
  /// Device memory until the work is done.
  Location borrow(std::size_t bytes);
  void keep(std::shared_ptr<const void> object) { in_use_->others.push_back(std::move(object)); }

  /// The failures of that work become this one's.
  void inherit_checks(const Fence& fence);

  /// Starts the work. For `check`, see `Internals::add_check`.
  Fence start(std::function<void()> check = {}) &&;

 private:
  struct InUse {
    std::vector<Argument> reads;
    std::vector<Argument> writes;
    std::vector<std::shared_ptr<const void>> others;
  };

  void await(const Fence& fence) const;

  const Queue& queue_;
  CommandQueue& commands_;
  std::shared_ptr<InUse> in_use_;
  std::unique_lock<std::mutex> order_;
  Internals::Events checks_;
};

/// Queues a `BuiltinLaunch` or a `ParallelFor` that accesses these tensors by their addresses.
template <class Kernel>
Fence submit_kernel(const Queue& queue, const Kernel& kernel, Arguments reads, Arguments writes) {
  Submission work(queue, std::move(reads), std::move(writes));
  work.commands().run(kernel);
  return std::move(work).start();
}

/// Throws unless the device runs a `ParallelFor`. `feature` names what needs that, such as "training".
void require_parallel_for(const Device& device, std::string_view feature);

}  // namespace impasto
