#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "latest.h"
#include "viewer.h"

namespace impasto::viewer {

struct Result {
  Tensor frame;
  Tensor result;
  std::optional<double> milliseconds;  ///< That the model took. Nothing for a frame between its results.
  std::vector<Note> notes;
};

/// Runs the model on a thread of its own, whenever the frame or the recipe has changed. It works in slices,
/// so that it can draw frames in between, and stop at any time.
class InferenceThread {
 public:
  InferenceThread(Settings settings, const Device& device);

  void give(Tensor frame);
  void give(Settings settings);
  void count_dropped() { ++dropped_; }

  std::optional<Result> take() { return latest_.take(); }
  std::optional<std::string> take_failure() { return failure_.take(); }
  std::int64_t dropped() const { return dropped_; }
  double progress() const { return progress_; }

 private:
  void wake();
  void serve(const std::stop_token& stop);
  void follow(Settings settings);
  void infer(const std::stop_token& stop);
  Tensor run_in_slices(const std::stop_token& stop);
  void draw_between(double position);

  Latest<Tensor> next_frame_;
  Latest<Settings> next_settings_;
  Latest<Result> latest_;
  Latest<std::string> failure_;
  std::atomic<std::int64_t> dropped_ = 0;
  std::atomic<double> progress_ = 1;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool has_news_ = false;

  // The thread's own.
  Queue queue_;
  Settings settings_;
  std::optional<Filter> effect_;
  std::optional<Interpolator> interpolator_;
  std::optional<Tensor> frame_;
  std::optional<Result> last_;
  Tensor frame_before_last_;
  Clock::time_point start_ = Clock::now();

  std::jthread thread_;  // Last, so that it is joined before the rest is destroyed.
};

}  // namespace impasto::viewer
