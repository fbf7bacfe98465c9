// Loads and runs the model on a thread of its own, so that OBS's rendering never waits for it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "c_handles.h"
#include "settings.h"

namespace impasto::obs {

/// Tightly packed RGBA with straight alpha.
struct Picture {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  double seconds = 0;
  std::vector<std::uint8_t> pixels;
};

/// Pictures are handed over by swapping, so that their buffers go round and none is allocated for a frame.
class Worker {
 public:
  /// `report` is called on the worker's thread when a problem appears, and with no text when it is gone.
  explicit Worker(std::function<void(const std::string&)> report);

  void configure(Settings settings);
  /// Takes a frame, in the place of any that still waits.
  void submit(Picture& frame);
  /// Returns whether there is a new result. One without pixels means that the model has failed.
  bool take_result(Picture& result);

 private:
  void serve(const std::stop_token& stop);
  void apply(const Settings& settings);
  void run(Picture& frame, Picture& result);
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
  Settings applied_;
  hosts::Owned<ImpastoFilter> filter_{nullptr, impasto_filter_release};
  std::set<std::string> logged_;
  std::jthread thread_;
};

}  // namespace impasto::obs
