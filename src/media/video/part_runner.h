#pragma once

#include <atomic>

#include "media/video/chain_parts.h"
#include "media/video/frame_window.h"

namespace impasto::video {

/// What all runners of one video share. It outlives them.
struct RunnerContext {
  const Device& device;
  const VideoOptions& video;
  const SessionOptions& session;
  Notes& notes;
  std::atomic<Precision> precision = Precision::Auto;  ///< The precision of the model that ran last.
};

/// Runs one part of a chain on frames, with its own device queue.
class PartRunner {
 public:
  PartRunner(const ChainPart& part, RunnerContext& context);

  Effect& effect() { return *effect_; }
  const Queue& queue() const { return queue_; }

  void run(const FrameWindow& window, const Texture& result, const Clock& clock);

  /// Returns the format in which a later part takes the result of such a frame: floats, on the device.
  Texture intermediate_for(const Texture& frame) const;
  /// Returns the window's centre frame with such a result as its pixels.
  Frame run_to_intermediate(const FrameWindow& window, const Clock& clock);

 private:
  EffectSettings settings_for(const Frame& frame, const Clock& clock) const;

  ChainPart part_;
  RunnerContext* context_;
  Queue queue_;
  std::optional<Effect> effect_;
};

/// Returns a source whose frames are the results of `runner`, which must outlive it. With `keeps_originals`,
/// each has its `Frame::original`.
std::unique_ptr<Source> filtered(std::unique_ptr<Source> source, PartRunner& runner, const Clock& clock,
                                 bool keeps_originals);

}  // namespace impasto::video
