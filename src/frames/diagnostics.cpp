#include "frames/diagnostics.h"

#include <mutex>
#include <utility>

#include "frames/model_chain.h"
#include "runtime/internals.h"

namespace impasto {

/// Passes what the statistics of finished frames show from any thread to the session's thread.
class Diagnostics::StatsQueue {
 public:
  struct Findings {
    std::optional<Note> range_warning;
    bool had_non_finite = false;
  };

  StatsQueue(std::vector<ResultCheck> checks, std::vector<Statistic> statistics)
      : checks_(std::move(checks)), statistics_(std::move(statistics)) {}

  void push(const Tensor& values) {
    Findings findings;
    const std::vector<OutputStats> models = stats_by_model(statistics_, values.values<float>());
    for (std::size_t i = 0; i < models.size(); ++i) {
      for_model(i, [&] { checks_[i].validate(models[i]); });
      const std::optional<Note> warning = checks_[i].range_warning(models[i]);
      if (warning && !findings.range_warning) findings.range_warning = about_model(i, *warning);
      findings.had_non_finite |= models[i].had_non_finite;
    }
    const std::scoped_lock lock(mutex_);
    unread_.push_back(std::move(findings));
  }

  std::vector<Findings> take_all() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(unread_, {});
  }

 private:
  std::vector<ResultCheck> checks_;
  std::vector<Statistic> statistics_;
  std::mutex mutex_;
  std::vector<Findings> unread_;
};

Diagnostics::Diagnostics(std::vector<ResultCheck> checks, std::vector<Statistic> statistics,
                         std::vector<Note> assumptions)
    : queue_(std::make_shared<StatsQueue>(std::move(checks), std::move(statistics))),
      assumptions_(std::move(assumptions)) {}

void Diagnostics::check(const Tensor& values) const { queue_->push(values); }

void Diagnostics::check_later(Fence& fence, const Tensor& values) const {
  Internals::add_check(fence, [queue = queue_, values] { queue->push(values); });
}

bool Diagnostics::update() {
  for (const StatsQueue::Findings& findings : queue_->take_all()) {
    if (!range_warning_ && (range_warning_ = findings.range_warning)) has_changed_ = true;
    if (findings.had_non_finite && !std::exchange(had_non_finite_, true)) has_changed_ = true;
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
