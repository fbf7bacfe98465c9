#pragma once

#include <functional>
#include <mutex>
#include <span>

#include "runtime/argument.h"
#include "runtime/internals.h"

namespace impasto {

/// A batch of queued commands with hazard tracking: it is ordered against other submissions that use the same
/// device tensors. It keeps its tensors alive until it is done.
class Submission {
 public:
  /// Makes the queue wait for the last write of each of `reads`, and for all pending accesses to `writes`.
  Submission(const Queue& queue, std::vector<Argument> reads, std::vector<Argument> writes);

  CommandQueue& commands() const { return commands_; }
  /// These queue a copy from one of the submission's `reads`, and to one of its `writes`.
  void copy_in(Location to, const Argument& from) const;
  void copy_out(const Argument& to, Location from) const;
  /// Returns pooled device memory, which stays valid until the work is done.
  Location allocate_temporary(std::size_t bytes);
  /// Keeps `object` alive until the work is done.
  void keep(std::shared_ptr<const void> object) { in_use_->others.push_back(std::move(object)); }

  /// Makes this submission's fence also report the failures that `fence` reports.
  void inherit_checks(const Fence& fence);

  /// Flushes the commands and records the new fence in the tensors. `check` is passed to
  /// `Internals::add_check`.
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
  std::unique_lock<std::mutex> submit_lock_;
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
