// The threads of a video. One reads frames, one for each worker runs the model, and the calling thread takes
// the results. A queue of futures keeps those in order.
#pragma once

#include <functional>
#include <thread>

#include "media/video/bounded_queue.h"
#include "media/video/worker.h"

namespace impasto::video {

class Pipeline {
 public:
  /// A future output frame, which is nullopt at the end of the stream.
  using Result = std::future<std::optional<Frame>>;
  /// Returns the next window, which is empty at the end of the stream.
  using WindowReader = std::function<FrameWindow(const std::stop_token&)>;

  /// Starts the threads. `queue_depth` is the number of frames that may be queued before and after the
  /// workers, and `batch` the number of jobs that a worker may hold back.
  Pipeline(WindowReader read_window, std::vector<Worker> workers, PipelineState& state,
           std::size_t queue_depth, std::size_t batch);

  /// Returns the next result, or nullopt if it is not ready after a short wait.
  std::optional<Result> next();

 private:
  void read(const WindowReader& read_window, const std::stop_token& stop);

  std::vector<Worker> workers_;
  BoundedQueue<Job> jobs_;
  BoundedQueue<Result> results_;
  std::optional<Result> pending_;
  // The threads are declared last, so that they are joined before the other members are destroyed.
  std::vector<std::jthread> threads_;
};

/// Plans the first of `workers` for such frames and results, and adds as many more as pay and fit.
void add_workers(std::vector<Worker>& workers, const ChainPart& part, RunnerContext& context,
                 const Texture& frame, const Texture& result);

/// Chooses the queue depth. Stages of similar speed stall each other unless queued frames absorb their
/// jitter.
std::size_t choose_queue_depth(const Texture& frame, const Texture& result);

}  // namespace impasto::video
