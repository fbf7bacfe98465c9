// The last inference stage of the video pipeline, which writes into the sink's frames.
#pragma once

#include <future>

#include "media/video/part_runner.h"

namespace impasto::video {

/// The work for one output frame.
struct Job {
  FrameWindow window;  ///< An empty window marks the end of the stream.
  std::promise<std::optional<Frame>> result;
};

/// The state that all workers of a pipeline share. It outlives them.
struct PipelineState {
  const Sink& sink;
  Clock clock;
  /// The display aspect ratio of the first frame, which sets that of the output.
  double display_aspect = 1;
  /// What the models remembered where a video is resumed. The first result takes it.
  std::vector<Tensor> resumed_state;
  /// Asks for a `Frame::state` in the next result. Copying it in every frame would be slow.
  std::atomic<bool> wants_state = false;
};

/// Runs the last part of a chain on jobs, on one thread.
class Worker {
 public:
  Worker(const ChainPart& part, RunnerContext& context);

  Effect& effect() { return runner_.effect(); }
  /// Processes a job. With `VideoOptions::every` above 1, a job whose frame is interpolated completes with
  /// the next frame that the model runs on. Exceptions are delivered through the jobs' promises.
  void process(Job job, PipelineState& state);

 private:
  void finish_pending(PipelineState& state);
  /// Stretches a frame over `canvas`, with no model.
  void draw(const Frame& frame, const Texture& canvas, const PipelineState& state);
  Frame run_model(const FrameWindow& window, PipelineState& state);

  RunnerContext* context_;
  PartRunner runner_;
  std::optional<PartRunner> converter_;
  std::optional<Interpolator> interpolator_;
  bool has_started_ = false;
  std::vector<Job> pending_;
};

}  // namespace impasto::video
