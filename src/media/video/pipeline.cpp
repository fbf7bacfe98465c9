// One thread reads, one for each lane runs the model, and the caller's writes.
#include <future>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "frames/texture.h"
#include "media/video/channel.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/y4m.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kObserverInterval = 100ms;

#ifdef IMPASTO_HAS_FFMPEG
constexpr bool kHasFfmpeg = true;
#else
constexpr bool kHasFfmpeg = false;
#endif

[[noreturn]] [[maybe_unused]] void refuse_without_ffmpeg(const fs::path& file) {
  fail(
      "{} is not Y4M, and this build has no FFmpeg; use Y4M pipes, or install FFmpeg's libraries and build "
      "again",
      file.string());
}

std::unique_ptr<Source> open_source(const fs::path& input, const Context& context) {
  if (is_y4m_input(input)) return open_y4m_source(input, context);
  if constexpr (kHasFfmpeg) return ffmpeg::open_source(input, context);
  refuse_without_ffmpeg(input);
}

std::unique_ptr<Sink> open_sink(const fs::path& output, const Source& source, const Frame& first,
                                const Texture& result, const Context& context) {
  StreamInfo stream = source.info();
  if (stream.fields != Fields::Progressive) {
    context.notes.add(
        "the video is interlaced, and the model sees both fields as one picture; deinterlace it first");
    if (result.size != first.texture.size) stream.fields = Fields::Progressive;
  }
  if (is_y4m_output(output)) return open_y4m_sink(output, result, stream, context);
  if constexpr (kHasFfmpeg) return ffmpeg::open_sink(output, result, stream, source, context);
  refuse_without_ffmpeg(output);
}

/// The frames around each one, with the first and the last repeated past the ends.
class Windows {
 public:
  Windows(Source& source, Frame first, int count)
      : source_(source), count_(count), frames_(count / 2 + 1, std::move(first)) {}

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

  Pipeline(Windows windows, std::vector<FrameSession> lanes, const Sink& sink, Notes& notes)
      : sink_(sink), notes_(notes), lanes_(std::move(lanes)), jobs_(2), results_(lanes_.size() + 2) {
    for (FrameSession& lane : lanes_)
      threads_.emplace_back([this, &lane](const std::stop_token& stop) { serve(lane, stop); });
    threads_.emplace_back(
        [this, own = std::move(windows)](const std::stop_token& stop) mutable { read(own, stop); });
  }

  /// Nothing if the next is not ready yet.
  std::optional<Result> next() {
    if (!waiting_) waiting_ = results_.receive({}, kObserverInterval);
    if (!waiting_ || waiting_->wait_for(kObserverInterval) != std::future_status::ready) return std::nullopt;
    return std::exchange(waiting_, std::nullopt);
  }

  Precision precision() const { return precision_; }

 private:
  struct Job {
    std::vector<Frame> window;
    std::promise<std::optional<Frame>> result;
  };

  void read(Windows& windows, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Job job;
      results_.send(job.result.get_future(), stop);
      try {
        job.window = windows.next(stop);
      } catch (...) {
        return job.result.set_exception(std::current_exception());
      }
      if (job.window.empty()) return job.result.set_value(std::nullopt);
      jobs_.send(std::move(job), stop);
    }
  }

  void serve(FrameSession& session, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::optional<Job> job = jobs_.receive(stop, 1h);
      if (!job) continue;
      try {
        job->result.set_value(run(session, job->window));
      } catch (...) {
        job->result.set_exception(std::current_exception());
      }
    }
  }

  Frame run(FrameSession& session, const std::vector<Frame>& window) {
    const Frame& own = window[window.size() / 2];
    std::vector<Texture> textures;
    textures.reserve(window.size());
    // A stream may change its size on the way.
    for (const Frame& frame : window)
      textures.push_back(format_of(frame.texture) == format_of(own.texture) ? frame.texture : own.texture);
    Frame result = sink_.blank_frame();
    session.run(textures, result.texture);
    const FramePlan& plan = session.prepare(own.texture, result.texture);
    for (const Note& note : plan.notes) notes_.add(note.text, note.option);
    precision_ = plan.network.precision;
    result.time = own.time;
    result.duration = own.duration;
    result.companions = own.companions;
    return result;
  }

  const Sink& sink_;
  Notes& notes_;
  std::vector<FrameSession> lanes_;
  std::atomic<Precision> precision_ = Precision::Auto;
  Channel<Job> jobs_;
  Channel<Result> results_;
  std::optional<Result> waiting_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined before the rest is destroyed.
};

/// On a GPU, one frame is copied in and one out while a third runs. Each has an arena of its own.
int lane_count(const Device& device, const FrameSession& session, const FramePlan& plan,
               const SessionOptions& options) {
  constexpr std::size_t kMostBytes = std::size_t{6} << 30;
  if (!device.name().starts_with("cuda") || session.has_state() || plan.network.tiles > 0) return 1;
  const std::size_t room = options.memory_limit != 0 ? options.memory_limit : kMostBytes;
  return static_cast<int>(
      std::clamp<std::size_t>(room / std::max<std::size_t>(plan.network.arena_bytes, 1), 1, 3));
}

/// A grey video stays grey, unless the model is one that colours luma.
Texture wished_result(const Model& model, const FrameOptions& options, const FrameSession& session,
                      const Texture& frame, Notes& notes) {
  Texture result = session.result_for(frame);
  if (colours_of(frame.format) == 3 || colours_of(result.format) == 1 || options.lut) return result;
  const FrameTraits traits = frame_traits(model, options);
  if (traits.channels == 1 || !traits.gives.starts_with("colour")) return result;
  notes.add(
      "the video is grey, and so is the result; give it a format with chroma first to see the model's "
      "colours");
  result.format.layout = has_alpha(result.format) ? Layout::GreyAlpha : Layout::Grey;
  return result;
}

void check(const VideoOptions& options) {
  if (!(options.start >= 0) || (options.end && !(*options.end > options.start)))
    fail("a time range starts at 0 or later, and ends after its start");
  if (options.quality && (*options.quality < 0 || *options.quality > 100))
    fail("a quality is from 0 to 100, not {}", *options.quality);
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
      output != "-" && std::filesystem::equivalent(input == "-" ? "/dev/stdin" : input, output, missing))
    fail("the output {} is also the input; choose another name", output.string());
  std::vector<FrameSession> lanes;
  lanes.emplace_back(model, device, frames, session);
  Notes notes;
  const FramePool pool(device);
  const Context context{video, pool, notes};
  const std::unique_ptr<Source> source = open_source(input, context);
  const std::optional<Frame> first = source->read({});
  if (!first) fail("the video has no frames{}", video.start > 0 || video.end ? " in that time range" : "");
  const std::unique_ptr<Sink> sink = open_sink(
      output, *source, *first, wished_result(model, frames, lanes[0], first->texture, notes), context);

  const Texture result = sink->blank_frame().texture;
  const int count = lane_count(device, lanes[0], lanes[0].prepare(first->texture, result), session);
  while (std::ssize(lanes) < count) lanes.emplace_back(model, device, frames, session);
  const StreamInfo info = source->info();
  VideoProgress progress{.input_size = first->texture.upright_size(), .result_size = result.upright_size()};
  bool has_ended = false;
  {
    const Windows windows(*source, *first, lanes[0].frame_count());
    Pipeline pipeline(windows, std::move(lanes), *sink, notes);
    do {
      std::optional<Pipeline::Result> next = pipeline.next();
      if (!next) continue;
      // A signal that stops this program stops the one that feeds it too, in the middle of a frame.
      if (observe && !observe(progress)) break;
      const std::optional<Frame> frame = next->get();
      if (has_ended = !frame; has_ended) break;
      sink->write(*frame);
      ++progress.frames;
      const double seconds =
          static_cast<double>(frame->time + frame->duration - first->time) * info.time_unit.value();
      if (info.seconds > 0) progress.fraction = std::min(seconds / *info.seconds, 1.0);
      progress.precision = pipeline.precision();
      progress.notes = notes.all();
    } while (!observe || observe(progress));
  }
  if (progress.frames == 0) fail("stopped before the first frame, so nothing was written");
  sink->finish(has_ended ? source->last_companions() : nullptr);
  progress.notes = notes.all();
  return progress;
}

}  // namespace impasto
