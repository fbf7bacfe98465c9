// Time slicing: runs a frame incrementally, so that the caller can interleave other work.
#pragma once

#include <limits>
#include <map>
#include <variant>

#include "backends/backend.h"

namespace impasto {

/// A pitched 2D copy of `count` rows of `bytes` each.
struct RowCopy {
  PitchedMemory to;
  PitchedMemory from;
  std::size_t bytes = 0;
  std::size_t count = 0;
};

/// The kernel dispatches and copies of one frame, from its inputs to its outputs. None of them accesses the
/// caller's memory.
struct CommandList {
  struct Command {
    std::variant<Dispatch, RowCopy> action;
    double flops = 0;
    double bytes = 0;
  };

  std::vector<Location> inputs;
  std::vector<Command> commands;
  std::vector<Location> outputs;
  /// The buffers that the commands need besides the arena.
  std::vector<std::unique_ptr<Buffer>> buffers;
};

/// The bounds of one slice, which ends at whichever it reaches first: a duration, a progress from 0 to 1, or
/// the end of a kernel.
struct SliceLimit {
  double milliseconds = std::numeric_limits<double>::infinity();
  double progress = 1;
  bool is_one_step = false;
};

/// Runs a `CommandList` in slices. On the host, it times the work as it runs. A GPU is asynchronous, so its
/// kernels are timed once, in the constructor.
class Slicer {
 public:
  /// `host_threads` is `Capabilities::host_threads`, and so 0 for a GPU. `queue` must outlive the slicer.
  Slicer(CommandList list, CommandQueue& queue, int host_threads);

  const CommandList& command_list() const { return list_; }

  /// Rewinds to the first command, for a new frame.
  void restart();
  /// Runs one slice, which always makes some progress. On the host, the work is done when the call returns.
  void advance(const SliceLimit& limit);
  bool is_done() const { return command_index_ == list_.commands.size(); }
  /// Returns the finished fraction of the frame's estimated cost, which is 1 only when the frame is done.
  double progress() const;

 private:
  /// The throughput of one kernel or of all copies, as an amount of work and the time that it took.
  struct ThroughputEstimate {
    void update(double new_units, double new_milliseconds, double units_in_command);
    double milliseconds_for(double some_units) const { return some_units * milliseconds / units; }

    double units = 0;  ///< The amount of work, in work items for a kernel and in bytes for copies.
    double milliseconds = 0;
  };

  const CommandList::Command& current() const { return list_.commands[command_index_]; }
  void time_kernels();
  std::int64_t items_within(const SliceLimit& limit, double spent, bool is_first);
  double run(std::int64_t items);

  CommandList list_;
  CommandQueue& queue_;
  int host_threads_;
  /// The throughput of each kernel. The null key stands for copies.
  std::map<const Kernel*, ThroughputEstimate> throughputs_;
  std::vector<double> start_progress_;  ///< The progress at the start of each command, followed by 1.
  std::size_t command_index_ = 0;
  std::int64_t item_index_ = 0;
};

}  // namespace impasto
