// Loads and runs the model on a thread of its own, so that OBS's rendering never waits for it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "picture.h"
#include "settings.h"

namespace impasto::obs {

/// Pictures are handed over by swapping, so that their buffers go round and none is allocated for a frame.
///
/// Where OpenGL and the device can share memory, the worker gives each picture that it has used a shared
/// buffer. So the first few frames of a size or a model pass through the host, and the rest do not.
class Worker {
 public:
  /// `report` is called on the worker's thread when a problem appears, and with no text when it is gone.
  explicit Worker(std::function<void(const std::string&)> report);

  void configure(Settings settings);
  /// Takes a frame, in the place of any that still waits.
  void submit(Picture& frame);
  /// Returns whether there is a new result. One without a size means that the model has failed.
  bool take_result(Picture& result);
  /// Gives no more shared buffers to pictures, until the model is next loaded.
  void stop_sharing(const std::string& reason);

 private:
  void serve(const std::stop_token& stop);
  void apply(const Settings& settings);
  /// Returns false if the frame is in the buffer of an earlier device, and so cannot be read.
  bool run(Picture& frame, Picture& result);
  void share(Picture& picture);
  void log_once(const std::string& note);

  // The mutex guards the members of this block.
  std::mutex mutex_;
  std::condition_variable_any wakeup_;
  std::optional<Settings> new_settings_;
  Picture frame_;
  Picture result_;
  bool has_frame_ = false;
  bool has_result_ = false;

  std::function<void(const std::string&)> report_;
  std::atomic<bool> shares_ = false;
  Settings applied_;
  std::shared_ptr<ImpastoDevice> device_;
  hosts::Owned<ImpastoFilter> filter_{nullptr, impasto_filter_release};
  std::set<std::string> logged_;
  std::jthread thread_;
};

}  // namespace impasto::obs
