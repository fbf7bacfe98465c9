#include "frames/diagnostics.h"

#include <mutex>
#include <utility>

#include "runtime/internals.h"

namespace impasto {

/// Passes the statistics of finished frames from any thread to the session's thread.
class Diagnostics::StatsQueue {
 public:
  StatsQueue(ResultCheck check, std::vector<Statistic> statistics)
      : check_(std::move(check)), statistics_(std::move(statistics)) {}

  const ResultCheck& check() const { return check_; }

  void push(const Tensor& values) {
    const OutputStats stats(statistics_, values.values<float>());
    check_.validate(stats);
    const std::scoped_lock lock(mutex_);
    unread_.push_back(stats);
  }

  std::vector<OutputStats> take_all() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(unread_, {});
  }

 private:
  ResultCheck check_;
  std::vector<Statistic> statistics_;
  std::mutex mutex_;
  std::vector<OutputStats> unread_;
};

Diagnostics::Diagnostics(ResultCheck check, std::vector<Statistic> statistics, std::vector<Note> assumptions)
    : queue_(std::make_shared<StatsQueue>(std::move(check), std::move(statistics))),
      assumptions_(std::move(assumptions)) {}

void Diagnostics::check(const Tensor& values) const { queue_->push(values); }

void Diagnostics::check_later(Fence& fence, const Tensor& values) const {
  Internals::add_check(fence, [queue = queue_, values] { queue->push(values); });
}

bool Diagnostics::update() {
  for (const OutputStats& stats : queue_->take_all()) {
    if (!range_warning_ && (range_warning_ = queue_->check().range_warning(stats))) has_changed_ = true;
    if (stats.had_non_finite && !std::exchange(had_non_finite_, true)) has_changed_ = true;
  }
  return std::exchange(has_changed_, false);
}

void Diagnostics::inherit(Diagnostics& earlier) {
  earlier.update();
  range_warning_ = earlier.range_warning_;
  had_non_finite_ = earlier.had_non_finite_;
}

std::vector<Note> Diagnostics::notes(const PlanInfo& plan) const {
  std::vector<Note> all = assumptions_;
  for (const std::string& text : plan.notes) all.push_back({text});
  if (range_warning_) all.push_back(*range_warning_);
  if (had_non_finite_) all.push_back({"a frame held NaN or infinity, which became black or white"});
  return all;
}

}  // namespace impasto
