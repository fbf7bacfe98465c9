#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <thread>

#include "impasto/video.h"
#include "inference_thread.h"
#include "latest.h"

namespace impasto::viewer {

/// Gives a painter the frames of a picture, a clip, a camera or a scene, each at its time. A clip repeats.
class Feed {
 public:
  /// The painter outlives it.
  Feed(const Source& source, InferenceThread& inference);

  void set_paused(bool is_paused) { is_paused_ = is_paused; }
  bool is_paused() const { return is_paused_; }
  /// Whether it has given a frame.
  bool has_started() const { return has_started_; }
  std::optional<std::string> take_failure() { return failure_.take(); }

 private:
  void show(const std::filesystem::path& source, const std::stop_token& stop);
  void show(LiveScene live, const std::stop_token& stop);
  /// Gives the number of frames.
  std::int64_t play(const std::filesystem::path& source, const std::stop_token& stop);
  void sleep(double seconds, const std::stop_token& stop);

  InferenceThread& inference_;
  std::atomic<bool> is_paused_ = false;
  std::atomic<bool> has_started_ = false;
  Latest<std::string> failure_;
  std::mutex mutex_;
  std::condition_variable_any alarm_;
  std::jthread thread_;  // Last, so that it is joined before the rest is destroyed.
};

}  // namespace impasto::viewer
