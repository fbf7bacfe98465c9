#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <thread>

#include "impasto/video.h"
#include "inference_thread.h"
#include "latest.h"
#include "scene_player.h"

namespace impasto::viewer {

/// A thread that submits the frames of a picture, a video, a camera or a scene to an `InferenceThread`, each
/// at its presentation time. A video file loops.
class PlaybackThread {
 public:
  /// `inference` must outlive this object.
  PlaybackThread(const Source& source, InferenceThread& inference);

  void set_paused(bool is_paused) { is_paused_ = is_paused; }
  bool is_paused() const { return is_paused_; }
  /// These two apply to a scene.
  void set(SceneControls controls) { controls_.put(std::move(controls)); }
  void restart() { restarts_ = true; }
  /// Returns whether a frame has been submitted.
  bool has_started() const { return has_started_; }
  std::optional<std::string> take_failure() { return failure_.take(); }

 private:
  void show(const std::filesystem::path& source, const std::stop_token& stop);
  void show(LiveScene live, const std::stop_token& stop);
  /// Plays a video or a camera to its end, and returns the number of frames read.
  std::int64_t play(const std::filesystem::path& source, const std::stop_token& stop);
  void sleep(double seconds, const std::stop_token& stop);

  InferenceThread& inference_;
  std::atomic<bool> is_paused_ = false;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> restarts_ = false;
  Latest<SceneControls> controls_;
  Latest<std::string> failure_;
  std::mutex mutex_;
  std::condition_variable_any sleep_condition_;
  // The thread is declared last, so that it is joined before the other members are destroyed.
  std::jthread thread_;
};

}  // namespace impasto::viewer
