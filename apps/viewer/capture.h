#pragma once

#include "image.h"
#include "recorder.h"

namespace impasto::viewer {

/// Saves snapshots and recordings of the result in the current folder, in the background. The functions that
/// return text give a message for the user.
class Capture {
 public:
  explicit Capture(Device device) : device_(std::move(device)) {}

  /// Does nothing while the last snapshot is still being written.
  void take_snapshot(const Image& result, std::optional<Tensor> drawing);
  std::optional<std::string> toggle_recording(const Image& result);
  /// Adds a new result to the recording, if there is one.
  void show(const Image& result);
  /// Returns what the recorder is doing, or null.
  const char* status() const;

  /// Returns the outcomes of the files that are finished. With `ends`, that is all of them.
  std::vector<std::future<std::string>> take_outcomes(bool ends);

 private:
  Device device_;
  std::future<std::string> snapshot_;
  std::optional<Recorder> recorder_;
};

}  // namespace impasto::viewer
