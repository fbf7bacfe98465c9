// The inference stage of the video pipeline.
#pragma once

#include <atomic>
#include <future>

#include "media/video/stream.h"

namespace impasto::video {

/// The work for one output frame.
struct Job {
  /// The consecutive input frames that the model takes at once. An empty window marks the end of the stream.
  std::vector<Frame> window;
  std::promise<std::optional<Frame>> result;
};

/// The state that all workers of a pipeline share. It outlives them.
struct PipelineState {
  /// Converts a timestamp to seconds since the first frame.
  double seconds_at(std::int64_t pts) const {
    return static_cast<double>(pts - first_pts) * stream.time_base.value();
  }

  const Context& context;
  const Sink& sink;
  StreamInfo stream;
  std::int64_t first_pts = 0;
  /// The display aspect ratio of the first frame, which sets that of the output.
  double display_aspect = 1;
  std::atomic<Precision> precision = Precision::Auto;
};

/// Runs the model on jobs, on one thread and with its own device queue.
class Worker {
 public:
  Worker(const Model& model, const Device& device, const VideoOptions& video, const FrameOptions& frames,
         const SessionOptions& session);

  Effect& effect() { return effect_; }
  /// Processes a job. With `VideoOptions::every` above 1, a job whose frame is interpolated completes with
  /// the next frame that the model runs on. Exceptions are delivered through the jobs' promises.
  void process(Job job, PipelineState& state);

 private:
  void finish_pending(PipelineState& state);
  Frame run_model(const std::vector<Frame>& window, PipelineState& state);

  Queue queue_;
  Effect effect_;
  std::optional<Interpolator> interpolator_;
  bool has_started_ = false;
  std::vector<Job> pending_;
};

}  // namespace impasto::video
