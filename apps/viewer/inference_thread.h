#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "latest.h"
#include "picture_pool.h"
#include "viewer.h"

namespace impasto::viewer {

struct Result {
  Tensor frame;
  Picture result;
  std::optional<double> milliseconds;  ///< The inference time, or nullopt for an interpolated frame.
  std::vector<Note> notes;
};

/// A thread that runs the model whenever the frame or the settings change. It runs each frame in time slices,
/// so that it can draw interpolated frames between them and stop promptly.
class InferenceThread {
 public:
  InferenceThread(Settings settings, const Device& device, PicturePool& pictures);

  void submit(Tensor frame);
  void submit(Settings settings);
  void count_dropped() { ++dropped_; }

  std::optional<Result> take() { return latest_.take(); }
  std::optional<std::string> take_failure() { return failure_.take(); }
  std::optional<std::string> take_refusal() { return refusal_.take(); }
  std::int64_t dropped() const { return dropped_; }
  double progress() const { return progress_; }

 private:
  void wake();
  void run(const std::stop_token& stop);
  void apply_settings(Settings settings);
  void feed_inputs();
  void infer(const std::stop_token& stop);
  void run_in_slices(const Texture& frame, const Texture& result, const std::stop_token& stop);
  void draw_interpolated(double position);

  PicturePool& pictures_;
  Latest<Tensor> next_frame_;
  Latest<Settings> next_settings_;
  Latest<Result> latest_;
  Latest<std::string> failure_;
  Latest<std::string> refusal_;
  std::atomic<std::int64_t> dropped_ = 0;
  std::atomic<double> progress_ = 1;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool has_input_ = false;

  // Only the thread itself accesses the members of this group.
  Queue queue_;
  Settings settings_;
  std::optional<Filter> effect_;
  decltype(Settings::inputs) fed_inputs_;
  std::optional<Interpolator> interpolator_;
  std::optional<Tensor> frame_;
  std::optional<Result> last_;
  Tensor frame_before_last_;
  Clock::time_point start_ = Clock::now();

  // The thread is declared last, so that it is joined before the other members are destroyed.
  std::jthread thread_;
};

}  // namespace impasto::viewer
