#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "frames/result_check.h"

namespace impasto {

/// Checks the statistics of each frame of one graph, and collects the notes for the user.
class Diagnostics {
 public:
  /// `statistics` lists what the graph measures, and `assumptions` are the notes that hold for all its
  /// frames.
  Diagnostics(ResultCheck check, std::vector<Statistic> statistics, std::vector<Note> assumptions);

  /// Takes the statistics of a frame that is done. Throws if they show that its result is wrong.
  void check(const Tensor& values) const;
  /// Makes the fence's `wait` do that, on whichever thread calls it.
  void check_later(Fence& fence, const Tensor& values) const;

  /// Takes in the frames that have been checked, and tells whether `notes` has changed since the last call.
  bool update();
  std::vector<Note> notes(const PlanInfo& plan) const;

 private:
  class StatsQueue;

  std::shared_ptr<StatsQueue> queue_;  ///< Fences share it, and may outlive the session.
  std::vector<Note> assumptions_;
  std::optional<Note> range_warning_;
  bool had_non_finite_ = false;
  bool has_changed_ = true;
};

}  // namespace impasto
