// One thread reads, one for each lane runs the model, and the caller's writes.
#include <future>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "frames/texture.h"
#include "media/video/channel.h"
#include "media/video/formats.h"
#include "media/video/lane.h"
#include "media/video/letterbox.h"
#include "platform/file_system.h"
#include "runtime/internals.h"

namespace impasto::video {
namespace {

using namespace std::chrono_literals;

constexpr auto kObserverInterval = 100ms;

/// The frames around each one, with the first and the last repeated past the ends.
class Windows {
 public:
  Windows(Source& source, const Frame& first, int count)
      : source_(source), count_(count), frames_(count / 2 + 1, first) {}

  /// Empty at the end.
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
  /// Nothing at the end.
  using Result = std::future<std::optional<Frame>>;

  /// `slack` is how many frames may wait before and after the lanes.
  Pipeline(Windows windows, std::vector<Lane> lanes, Run& run, std::size_t slack)
      : lanes_(std::move(lanes)),
        jobs_(slack),
        results_(lanes_.size() + 2 * slack + run.context.options.every) {
    for (Lane& lane : lanes_) {
      threads_.emplace_back([this, &lane, &run](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          if (std::optional<Job> job = jobs_.receive(stop, 1h)) lane.take(std::move(*job), run);
        }
      });
    }
    threads_.emplace_back(
        [this, own = std::move(windows)](const std::stop_token& stop) mutable { read(own, stop); });
  }

  /// Nothing if the next is not ready yet.
  std::optional<Result> next() {
    if (!waiting_) waiting_ = results_.receive({}, kObserverInterval);
    if (!waiting_ || waiting_->wait_for(kObserverInterval) != std::future_status::ready) return std::nullopt;
    return std::exchange(waiting_, std::nullopt);
  }

 private:
  void read(Windows& windows, const std::stop_token& stop) {
    for (bool has_ended = false; !has_ended && !stop.stop_requested();) {
      Job job;
      results_.send(job.result.get_future(), stop);
      try {
        job.window = windows.next(stop);
        if (job.window.empty()) job.result.set_value(std::nullopt);
      } catch (...) {
        job.result.set_exception(std::current_exception());
      }
      has_ended = job.window.empty();
      jobs_.send(std::move(job), stop);
    }
  }

  std::vector<Lane> lanes_;
  Channel<Job> jobs_;
  Channel<Result> results_;
  std::optional<Result> waiting_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined before the rest is destroyed.
};

/// On a GPU, one frame is copied in and one out while a third runs. Each has an arena of its own.
int lane_count(const Device& device, const FrameSession& session, const FramePlan& plan,
               const SessionOptions& options) {
  constexpr std::size_t kMaxBytes = std::size_t{6} << 30;
  if (!device.is_gpu() || session.has_state() || plan.network.tiles > 0) return 1;
  // The first lane has its arena already. The others leave half of the free memory to the frames.
  const std::size_t room =
      std::min(options.memory_limit != 0 ? options.memory_limit : kMaxBytes,
               plan.network.arena_bytes + Internals::backend(device).available_memory() / 2);
  return static_cast<int>(
      std::clamp<std::size_t>(room / std::max<std::size_t>(plan.network.arena_bytes, 1), 1, 3));
}

/// Plans a further lane. The first has shown that the plan is valid, so a failure means a lack of memory.
bool fits_whole(Lane& lane, const Texture& frame, const Texture& result) {
  try {
    return lane.effect().prepare(frame, result).network.tiles == 0;
  } catch (const Error&) {
    return false;
  }
}

/// Stages of nearly one speed hold each other up, unless some frames between them even out their pauses.
std::size_t slack_for(const Texture& frame, const Texture& result) {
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
  if (options.quality && (*options.quality < 0 || *options.quality > 100))
    fail("a quality is from 0 to 100, not {}", *options.quality);
  constexpr int kMaxApart = 16;
  if (options.every < 1 || options.every > kMaxApart)
    fail("the model runs on one frame of 1 to {}, not of {}", kMaxApart, options.every);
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
  if (std::error_code missing;
      output != "-" &&
      std::filesystem::equivalent(input == "-" ? standard_input_path() : input, output, missing))
    fail("the output {} is also the input; choose another name", output.string());
  std::vector<Lane> lanes;
  lanes.emplace_back(model, device, video, frames, session);
  Notes notes;
  const FramePool pool(device);
  const Context context{video, pool, notes};
  const std::unique_ptr<Source> source = open_source(input, context);
  const std::optional<Frame> first = source->read({});
  if (!first) fail("the video has no frames{}", video.start > 0 || video.end ? " in that time range" : "");
  warn_of_hdr(source->info().colorimetry, notes);
  Texture wished = lanes[0].effect().result_for(first->texture);
  if (source->info().is_still) {
    const bool keeps_alpha = has_alpha(wished.format);
    wished = playable_frame(wished.size);
    if (keeps_alpha) wished.format.layout = Layout::Yuva;
  }
  const std::unique_ptr<Sink> sink = open_sink(output, *source, *first, wished, context);
  Run run{context, *sink, source->info(), first->time, display_aspect(*first)};
  if (video.final_mix && !run.stream.seconds)
    fail("the mix cannot move towards an end that is not known; give the time of the end");

  const Texture result = sink->blank_frame().texture;
  const FramePlan& plan = lanes[0].effect().prepare(first->texture, result);
  const int count =
      video.every > 1 || video.budget ? 1 : lane_count(device, lanes[0].effect(), plan, session);
  // Lanes take their memory in turn, before any runs. One that does not get it is left out, so that all
  // frames run alike.
  while (std::ssize(lanes) < count) {
    Lane lane(model, device, video, frames, session);
    if (!fits_whole(lane, first->texture, result)) break;
    lanes.push_back(std::move(lane));
  }
  VideoProgress progress{.input_size = first->texture.upright_size(), .result_size = result.upright_size()};
  bool has_ended = false;
  {
    const Windows windows(*source, *first, lanes[0].effect().frame_count());
    Pipeline pipeline(windows, std::move(lanes), run, slack_for(first->texture, result));
    do {
      std::optional<Pipeline::Result> next = pipeline.next();
      if (!next) continue;
      // A signal that stops this program stops the one that feeds it too, in the middle of a frame.
      if (observe && !observe(progress)) break;
      const std::optional<Frame> frame = next->get();
      if (has_ended = !frame; has_ended) break;
      sink->write(*frame);
      ++progress.frames;
      if (const std::optional<double> length = run.stream.seconds; length > 0)
        progress.fraction = std::min(run.seconds_at(frame->time + frame->duration) / *length, 1.0);
      progress.precision = run.precision;
      progress.notes = notes.all();
    } while (!observe || observe(progress));
  }
  if (progress.frames == 0) fail("stopped before the first frame, so nothing was written");
  progress.is_cut_off = has_ended && source->is_cut_off();
  progress.file = sink->finish(has_ended ? source->last_companions() : nullptr,
                               has_ended && !progress.is_cut_off ? Ending::Complete : Ending::Partial);
  progress.notes = notes.all();
  return progress;
}

}  // namespace impasto
