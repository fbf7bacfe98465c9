#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>

#include "impasto/device.h"
#include "latest.h"

namespace impasto::viewer {

/// Encodes what is shown, on a thread of its own. The video keeps real time: an encoder that falls behind
/// repeats frames.
class Recorder {
 public:
  /// The first picture decides the video's size.
  Recorder(const Device& device, const std::filesystem::path& file, const Tensor& first);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() { stop(); }

  void show(const Tensor& picture);
  void stop();
  bool is_stopped() const { return end_.has_value(); }
  /// Holds a message for the user, or the failure, once the file is written.
  std::future<std::string>& outcome() { return outcome_; }

 private:
  struct Shown {
    double seconds = 0;
    Tensor picture;
  };

  std::string encode(const Device& device, const std::filesystem::path& file, Tensor picture);
  /// Waits until this time, and updates `picture` to the one that was shown then. Returns false at the end.
  bool advance_to(double seconds, Tensor& picture);

  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable stopped_;
  std::deque<Shown> shown_;
  std::optional<double> end_;
  std::future<std::string> outcome_;  ///< Its destructor waits for the thread, so it is declared last.
};

}  // namespace impasto::viewer
