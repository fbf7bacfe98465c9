#include "media/video/pipeline.h"

#include <algorithm>
#include <utility>

#include "runtime/internals.h"

namespace impasto::video {
namespace {

using namespace std::chrono_literals;

constexpr auto kObserverInterval = 100ms;

/// Chooses the number of workers. A GPU gets up to three, so that one frame uploads and one downloads while a
/// third runs. Each worker has its own arena.
int choose_worker_count(const Device& device, const FrameSession& session, const FramePlan& plan,
                        const SessionOptions& options) {
  constexpr std::size_t kMaxBytes = std::size_t{6} << 30;
  if (!device.is_gpu() || session.has_state() || plan.network.tiles > 0) return 1;
  // The first worker already has its arena. The others leave half of the free memory for the frames.
  const std::size_t budget =
      std::min(options.memory_limit != 0 ? options.memory_limit : kMaxBytes,
               plan.network.arena_bytes + Internals::backend(device).available_memory() / 2);
  return static_cast<int>(
      std::clamp<std::size_t>(budget / std::max<std::size_t>(plan.network.arena_bytes, 1), 1, 3));
}

/// Plans an additional worker, and returns whether it runs without tiling. The first worker has shown that
/// the plan is valid, so a failure means a lack of memory.
bool fits_without_tiling(Worker& worker, const Texture& frame, const Texture& result) {
  try {
    return worker.effect().prepare(frame, result).network.tiles == 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Pipeline::Pipeline(WindowReader read_window, std::vector<Worker> workers, PipelineState& state,
                   std::size_t queue_depth, std::size_t batch)
    : workers_(std::move(workers)), jobs_(queue_depth), results_(workers_.size() + 2 * queue_depth + batch) {
  for (Worker& worker : workers_) {
    threads_.emplace_back([this, &worker, &state](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (std::optional<Job> job = jobs_.pop(stop, 1h)) worker.process(std::move(*job), state);
      }
    });
  }
  threads_.emplace_back(
      [this, reader = std::move(read_window)](const std::stop_token& stop) { read(reader, stop); });
}

std::optional<Pipeline::Result> Pipeline::next() {
  if (!pending_) pending_ = results_.pop({}, kObserverInterval);
  if (!pending_ || pending_->wait_for(kObserverInterval) != std::future_status::ready) return std::nullopt;
  return std::exchange(pending_, std::nullopt);
}

void Pipeline::read(const WindowReader& read_window, const std::stop_token& stop) {
  for (bool has_ended = false; !has_ended && !stop.stop_requested();) {
    Job job;
    results_.push(job.result.get_future(), stop);
    try {
      job.window = read_window(stop);
      if (job.window.empty()) job.result.set_value(std::nullopt);
    } catch (...) {
      job.result.set_exception(std::current_exception());
    }
    has_ended = job.window.empty();
    jobs_.push(std::move(job), stop);
  }
}

void add_workers(std::vector<Worker>& workers, const ChainPart& part, RunnerContext& context,
                 const Texture& frame, const Texture& result) {
  const FramePlan& plan = workers[0].effect().prepare(frame, result);
  if (context.video.every > 1 || context.video.budget) return;
  const int count = choose_worker_count(context.device, workers[0].effect(), plan, context.session);
  // Workers allocate their memory one by one, before any of them runs. A worker that does not fit is dropped,
  // so that all frames run the same plan.
  while (std::ssize(workers) < count) {
    Worker worker(part, context);
    if (!fits_without_tiling(worker, frame, result)) break;
    workers.push_back(std::move(worker));
  }
}

std::size_t choose_queue_depth(const Texture& frame, const Texture& result) {
  constexpr std::size_t kMaxBytes = std::size_t{64} << 20;
  return std::clamp<std::size_t>(kMaxBytes / (dense_bytes(frame) + dense_bytes(result)), 1, 8);
}

}  // namespace impasto::video
