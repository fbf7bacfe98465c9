#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "frames/result_check.h"

namespace impasto {

/// Checks the statistics of each frame of one graph, and collects the notes for the user.
class Diagnostics {
 public:
  /// `checks` has one entry for each model. `statistics` lists what the graph measures, and `assumptions` are
  /// the notes that apply to all of its frames.
  Diagnostics(std::vector<ResultCheck> checks, std::vector<Statistic> statistics,
              std::vector<Note> assumptions);

  /// Checks the statistics of a finished frame. Throws if they show that its result is wrong.
  void check(const Tensor& values) const;
  /// Defers `check` to the fence's `wait`, on whichever thread calls it.
  void check_later(Fence& fence, const Tensor& values) const;

  /// Collects the statistics of the checked frames, and returns whether `notes` has changed since the last
  /// call.
  bool update();
  /// Keeps the notes that the frames of an earlier graph for the same formats have added.
  void inherit(Diagnostics& earlier);
  std::vector<Note> notes(const PlanInfo& plan) const;

 private:
  class StatsQueue;

  std::shared_ptr<StatsQueue> queue_;  ///< The queue is shared with fences, which may outlive the session.
  std::vector<Note> assumptions_;
  std::optional<Note> range_warning_;
  bool had_non_finite_ = false;
  bool has_changed_ = true;
};

}  // namespace impasto
