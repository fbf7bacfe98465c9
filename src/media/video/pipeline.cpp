// The video pipeline. One thread decodes, one thread per worker runs the model, and the calling thread
// encodes. A queue of futures keeps the output frames in order.
#include <future>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/video/bounded_queue.h"
#include "media/video/formats.h"
#include "media/video/letterbox.h"
#include "media/video/worker.h"
#include "platform/file_system.h"
#include "runtime/internals.h"

namespace impasto::video {
namespace {

using namespace std::chrono_literals;

constexpr auto kObserverInterval = 100ms;

/// Reads a sliding window of frames centred on each frame. The first and last frames are repeated at the
/// ends.
class FrameWindowReader {
 public:
  FrameWindowReader(Source& source, const Frame& first, int count)
      : source_(source), count_(count), frames_(count / 2 + 1, first) {}

  /// Returns the next window, which is empty at the end of the stream.
  std::vector<Frame> next(const std::stop_token& stop) {
    while (!has_ended_ && std::ssize(frames_) < count_) {
      std::optional<Frame> frame = source_.read(stop);
      has_ended_ = !frame;
      if (frame) frames_.push_back(std::move(*frame));
    }
    if (std::ssize(frames_) <= count_ / 2) return {};
    std::vector<Frame> window(frames_.begin(), frames_.end());
    window.resize(count_, frames_.back());
    frames_.pop_front();
    return window;
  }

 private:
  Source& source_;
  int count_;
  std::deque<Frame> frames_;
  bool has_ended_ = false;
};

class Pipeline {
 public:
  /// A future output frame, which is nullopt at the end of the stream.
  using Result = std::future<std::optional<Frame>>;

  /// Starts the threads. `queue_depth` is the number of frames that may be queued before and after the
  /// workers.
  Pipeline(FrameWindowReader window_reader, std::vector<Worker> workers, PipelineState& state,
           std::size_t queue_depth)
      : workers_(std::move(workers)),
        jobs_(queue_depth),
        results_(workers_.size() + 2 * queue_depth + state.context.options.every) {
    for (Worker& worker : workers_) {
      threads_.emplace_back([this, &worker, &state](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          if (std::optional<Job> job = jobs_.pop(stop, 1h)) worker.process(std::move(*job), state);
        }
      });
    }
    threads_.emplace_back([this, reader = std::move(window_reader)](const std::stop_token& stop) mutable {
      read(reader, stop);
    });
  }

  /// Returns the next result, or nullopt if it is not ready after a short wait.
  std::optional<Result> next() {
    if (!pending_) pending_ = results_.pop({}, kObserverInterval);
    if (!pending_ || pending_->wait_for(kObserverInterval) != std::future_status::ready) return std::nullopt;
    return std::exchange(pending_, std::nullopt);
  }

 private:
  void read(FrameWindowReader& window_reader, const std::stop_token& stop) {
    for (bool has_ended = false; !has_ended && !stop.stop_requested();) {
      Job job;
      results_.push(job.result.get_future(), stop);
      try {
        job.window = window_reader.next(stop);
        if (job.window.empty()) job.result.set_value(std::nullopt);
      } catch (...) {
        job.result.set_exception(std::current_exception());
      }
      has_ended = job.window.empty();
      jobs_.push(std::move(job), stop);
    }
  }

  std::vector<Worker> workers_;
  BoundedQueue<Job> jobs_;
  BoundedQueue<Result> results_;
  std::optional<Result> pending_;
  // The threads are declared last, so that they are joined before the other members are destroyed.
  std::vector<std::jthread> threads_;
};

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

/// Chooses the queue depth. Stages of similar speed stall each other unless queued frames absorb their
/// jitter.
std::size_t choose_queue_depth(const Texture& frame, const Texture& result) {
  constexpr std::size_t kMaxBytes = std::size_t{64} << 20;
  return std::clamp<std::size_t>(kMaxBytes / (dense_bytes(frame) + dense_bytes(result)), 1, 8);
}

void warn_of_hdr(const Colorimetry& colours, Notes& notes) {
  if (!colours.is_hdr()) return;
  notes.add(fmt::format(
      "the video is HDR ({}), and the model sees its code values as they are; unless it was trained on HDR, "
      "tone-map the video first",
      colours.transfer == Colorimetry::kPq ? "PQ" : "HLG"));
}

void check(const VideoOptions& options) {
  if (!(options.start >= 0) || (options.end && !(*options.end > options.start)))
    fail("a time range starts at 0 or later, and ends after its start");
  check_quality(options);
  constexpr int kMaxInterval = 16;
  if (options.every < 1 || options.every > kMaxInterval)
    fail("the model runs on one frame of 1 to {}, not of {}", kMaxInterval, options.every);
  if (options.final_mix && !(*options.final_mix >= 0 && *options.final_mix <= 1))
    fail("a mix is from 0 to 1, not {}", *options.final_mix);
}

}  // namespace
}  // namespace impasto::video

namespace impasto {

VideoProgress run_on_video(const Model& model, const Device& device, const std::filesystem::path& input,
                           const std::filesystem::path& output, const VideoOptions& video,
                           const FrameOptions& frames, const SessionOptions& session,
                           const VideoObserver& observe) {
  using namespace video;
  check(video);
  if (output != "-" && is_same_file(input == "-" ? standard_input_path() : input, output))
    fail("the output {} is also the input; choose another name", utf8(output));
  std::vector<Worker> workers;
  workers.emplace_back(model, device, video, frames, session);
  Notes notes;
  const FramePool pool(device);
  const Context context{video, pool, notes};
  const std::unique_ptr<Source> source = open_source(input, context);
  const std::optional<Frame> first = source->read({});
  if (!first) fail("the video has no frames{}", video.start > 0 || video.end ? " in that time range" : "");
  warn_of_hdr(source->info().colorimetry, notes);
  Texture preferred = workers[0].effect().result_for(first->texture);
  if (source->info().is_still) {
    const bool keeps_alpha = has_alpha(preferred.format);
    preferred = default_yuv420_frame(preferred.size);
    if (keeps_alpha) preferred.format.layout = Layout::Yuva;
  }
  const std::unique_ptr<Sink> sink = open_sink(output, *source, *first, preferred, context);
  PipelineState state{context, *sink, source->info(), first->pts, display_aspect(*first)};
  if (video.final_mix && !state.stream.duration_seconds)
    fail("the mix cannot move towards an end that is not known; give the time of the end");

  const Texture result = sink->allocate_frame().texture;
  const FramePlan& plan = workers[0].effect().prepare(first->texture, result);
  const int count =
      video.every > 1 || video.budget ? 1 : choose_worker_count(device, workers[0].effect(), plan, session);
  // Workers allocate their memory one by one, before any of them runs. A worker that does not fit is dropped,
  // so that all frames run the same plan.
  while (std::ssize(workers) < count) {
    Worker worker(model, device, video, frames, session);
    if (!fits_without_tiling(worker, first->texture, result)) break;
    workers.push_back(std::move(worker));
  }
  VideoProgress progress{.input_size = first->texture.upright_size(), .result_size = result.upright_size()};
  bool has_ended = false;
  {
    const FrameWindowReader window_reader(*source, *first, workers[0].effect().frame_count());
    Pipeline pipeline(window_reader, std::move(workers), state, choose_queue_depth(first->texture, result));
    do {
      std::optional<Pipeline::Result> next = pipeline.next();
      if (!next) continue;
      // Ask the observer before `get` can throw: a signal that stops this program also stops the one that
      // pipes into it, in the middle of a frame.
      if (observe && !observe(progress)) break;
      const std::optional<Frame> frame = next->get();
      if (has_ended = !frame; has_ended) break;
      sink->write(*frame);
      ++progress.frames;
      if (const std::optional<double> length = state.stream.duration_seconds; length > 0)
        progress.fraction = std::min(state.seconds_at(frame->pts + frame->duration) / *length, 1.0);
      progress.precision = state.precision;
      progress.notes = notes.all();
    } while (!observe || observe(progress));
  }
  if (progress.frames == 0) fail("stopped before the first frame, so nothing was written");
  progress.is_cut_off = has_ended && source->is_cut_off();
  progress.file =
      sink->finish(has_ended ? source->trailing_side_packets() : nullptr,
                   has_ended && !progress.is_cut_off ? Completion::Complete : Completion::Partial);
  progress.notes = notes.all();
  return progress;
}

}  // namespace impasto
