// Implements `run_on_video`: connects a source, the parts of a chain of models, and a sink.
#include <chrono>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"
#include "frames/metadata.h"
#include "frames/model_chain.h"
#include "frames/texture.h"
#include "media/video/formats.h"
#include "media/video/journal.h"
#include "media/video/letterbox.h"
#include "media/video/pipeline.h"
#include "media/video/retimer.h"

namespace impasto {
namespace video {
namespace {

namespace fs = std::filesystem;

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
  if (options.every > 1 && options.fps) fail("a frame rate needs every frame of the input");
  if (options.final_mix && !(*options.final_mix >= 0 && *options.final_mix <= 1))
    fail("a mix is from 0 to 1, not {}", *options.final_mix);
}

/// A line that comes and goes with a clip's noise changes a whole region of a generator's picture, so a model
/// that was trained on edges is smoothed unless the caller has chosen.
VideoOptions with_default_smoothing(VideoOptions video, const Model& model, const FrameOptions& frames) {
  constexpr double kGeneratorSmoothing = 0.92;
  EffectOptions& effects = video.effects;
  if (effects.edges && !effects.feedback && !effects.smooths &&
      with_metadata(frames, model.info()).edges.threshold) {
    effects.smooths = true;
    effects.settings.smoothing = kGeneratorSmoothing;
  }
  effects.smooths &= effects.settings.smoothing != 0;  // Without its state, a video runs on several workers.
  return video;
}

std::vector<fs::path> files_of(const fs::path& name) {
  if (!is_sequence(name)) return {name == "-" ? standard_input_path() : name};
  std::vector<fs::path> files;
  for (const auto& [number, file] : sequence_files(name)) files.push_back(file);
  return files;
}

void check_files_differ(const fs::path& input, const fs::path& output) {
  if (output == "-") return;
  std::set<std::optional<FileId>> inputs;
  for (const fs::path& file : files_of(input)) inputs.insert(file_id(file));
  for (const fs::path& file : files_of(output)) {
    if (file_id(file) && inputs.contains(file_id(file)))
      fail("the output {} is also the input; choose another name", utf8(file));
  }
}

/// Decides when to write a checkpoint. Each restarts the encoder, so they soon become rare.
class CheckpointTimer {
 public:
  bool is_due() const { return Time::now() >= next_; }

  void restart() {
    interval_ = std::min(2 * interval_, kMaxInterval);
    next_ = Time::now() + interval_;
  }

 private:
  using Time = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kMaxInterval{30};

  std::chrono::seconds interval_{1};
  Time::time_point next_ = Time::now() + interval_;
};

class VideoRun {
 public:
  VideoRun(const Model& model, const Device& device, VideoOptions video, const FrameOptions& frames,
           const SessionOptions& session)
      : video_(with_default_smoothing(std::move(video), model, frames)),
        frames_(frames),
        parts_(split_chain(model, frames, video_.fps.has_value(), device)),
        pool_(device),
        runner_context_{device, video_, session, notes_} {
    for (const ChainPart& part : std::span(parts_).first(parts_.size() - 1))
      early_runners_.emplace_back(part, runner_context_);
    workers_.emplace_back(parts_.back(), runner_context_);
    const EffectOptions& effects = video_.effects;
    if (std::ranges::none_of(parts_, &ChainPart::has_effects) &&
        (effects.edges || effects.feedback || effects.smooths || effects.blend || effects.seen_size))
      fail("the effects apply to the first model, which must not be the one that interpolates");
  }

  VideoProgress run(const fs::path& input, const fs::path& output, const VideoObserver& observe) {
    check_files_differ(input, output);
    settle_frame_rate(input);
    is_one_still_ = has_picture_ending(output) && !is_sequence(output);
    if (video_.resume) open_journal(input, output);
    connect(input, output);
    const bool has_ended = transfer(observe);
    progress_.was_stopped = !has_ended;
    if (journal_ && !has_ended) {
      progress_.frames = journal_->checkpoint().frames;
      return progress_;
    }
    if (progress_.frames == 0) fail("stopped before the first frame, so nothing was written");
    progress_.is_cut_off = has_ended && !is_one_still_ && source_->is_cut_off();
    progress_.file =
        sink_->finish(has_ended ? source_->trailing_side_packets() : SidePackets(),
                      has_ended && !progress_.is_cut_off ? Completion::Complete : Completion::Partial);
    if (journal_) {
      flush_to_disk(progress_.file);
      flush_to_disk(progress_.file.parent_path() / ".");
      journal_->remove();
    }
    progress_.notes = notes_.all();
    return progress_;
  }

 private:
  /// Pictures have no rate of their own, so without an interpolator they simply get the result's.
  void settle_frame_rate(const fs::path& input) {
    if (video_.input_fps && !has_picture_ending(input)) fail("only pictures take a frame rate for the input");
    if (!video_.fps || std::ranges::count(parts_, ChainPart::Role::Interpolator, &ChainPart::role) > 0)
      return;
    if (!has_picture_ending(input) || video_.fps->is_factor || video_.input_fps) {
      fail(
          "another frame rate needs an interpolating model, which takes two frames and a timestep, as inputs "
          "or "
          "packed into 7 or 11 channels");
    }
    video_.input_fps = std::exchange(video_.fps, std::nullopt)->value;
  }

  void open_journal(const fs::path& input, const fs::path& output) {
    if (is_one_still_) fail("a single picture cannot be resumed");
    // Only the last part's state is in step with the frames that are written.
    if (std::ranges::any_of(early_runners_, [](PartRunner& each) { return each.effect().has_state(); }) ||
        (video_.every > 1 && workers_[0].effect().has_state())) {
      fail("a model that remembers earlier frames cannot be resumed {}",
           video_.every > 1 ? "if it skips frames" : "before one that takes several at once");
    }
    context_.journal = &journal_.emplace(input, output, *video_.resume);
    progress_.frames = progress_.resumed_frames = journal_->checkpoint().frames;
  }

  void connect(const fs::path& input, const fs::path& output) {
    source_ = open_source(input, context_);
    std::optional<Frame> first = source_->read({});
    if (!first)
      fail("the video has no frames{}", video_.start > 0 || video_.end ? " in that time range" : "");
    const StreamInfo own = source_->info();
    if (video_.final_mix && !own.duration_seconds)
      fail("the mix cannot move towards an end that is not known; give the time of the end");
    warn_of_hdr(own.colorimetry, notes_);
    progress_.is_decoded_on_gpu = first->texture.memory == Memory::Device;
    Texture decoded = first->texture;
    // The result follows the file's format, and not the pairs of chroma that a GPU's decoder makes of it.
    if (std::exchange(decoded.memory, Memory::Host) == Memory::Device) decoded.format.layout = Layout::Yuv;
    Clock clock{own.time_base, first->pts, own.duration_seconds};
    Frame shape = *first;
    source_ = rewound(std::move(source_), std::move(*first), resume_time(), neighbours());

    Texture result = decoded;  // This follows the models as if no floats came between them.
    for (std::size_t i = 0; i < early_runners_.size(); ++i) {
      PartRunner& runner = early_runners_[i];
      const Texture before = std::exchange(result, runner.effect().result_for(result));
      shape.texture = runner.intermediate_for(shape.texture);
      if (parts_[i].role != ChainPart::Role::Interpolator) {
        source_ = filtered(std::move(source_), runner, clock, frames_.compare);
      } else if (result.size != before.size) {
        fail("an interpolating model must keep the size of its frames");
      } else {
        source_ = retimed(std::move(source_), runner, *video_.fps, clock, notes_);
      }
    }
    open_output(output, decoded, workers_[0].effect().result_for(result));
    state_.emplace(*sink_, clock, display_aspect(shape),
                   journal_ ? journal_->checkpoint().state : std::vector<Tensor>());

    const Frame sample = sink_->allocate_frame();
    add_workers(workers_, parts_.back(), runner_context_, shape.texture,
                draws_halves() ? halves(sample.texture)[1] : sample.texture);
    queue_depth_ = choose_queue_depth(shape.texture, sample.texture);
    progress_.input_size = decoded.upright_size();
    progress_.result_size = sample.texture.upright_size();
  }

  bool draws_halves() const { return frames_.compare && parts_.size() > 1; }

  std::optional<double> resume_time() const {
    return progress_.resumed_frames > 0 ? std::optional(journal_->checkpoint().seconds) : std::nullopt;
  }

  /// Returns how many input frames before a result can have a part in it.
  std::size_t neighbours() {
    constexpr std::size_t kForSceneCuts = 2;
    std::size_t count = kForSceneCuts + workers_[0].effect().frame_count() / 2;
    for (PartRunner& runner : early_runners_) count += runner.effect().frame_count() / 2;
    return count;
  }

  /// Returns the upright size of the result, and makes `stream` describe its pixels. `natural` is the size
  /// that the models give.
  Size choose_size(const Texture& decoded, Size natural, StreamInfo& stream, bool is_for_pictures) {
    if (frames_.compare && !draws_halves()) natural.width /= 2;
    const Rational stored_aspect = stream.sample_aspect_ratio;
    const double pixel = stored_aspect.numerator == 0
                             ? 1
                             : std::pow(stored_aspect.value(), decoded.quarter_turns % 2 == 0 ? 1 : -1);
    const double aspect = pixel * static_cast<double>(natural.width) / static_cast<double>(natural.height);
    FrameOptions wanted{.scale = frames_.scale, .size = frames_.size};
    // Video codecs need even sides.
    if (wanted.size) wanted.size = completed_size(*wanted.size, aspect, is_for_pictures ? 1 : 2);
    Size size = requested_size(wanted, decoded.upright_size(), natural);
    if (wanted.size || is_one_still_) stream.sample_aspect_ratio = {1, 1};
    if (!wanted.size && is_one_still_)
      size = completed_size(pixel > 1 ? Size{0, size.height} : Size{size.width, 0}, aspect);
    if (wanted.size && is_distorted(size, aspect)) notes_.add(std::string(kDistortedNote));
    if (draws_halves() && !is_for_pictures)
      size.width = round_up(size.width, 2);  // No chroma sample is split.
    if (frames_.compare) size.width *= 2;
    return size;
  }

  void open_output(const fs::path& output, const Texture& decoded, Texture result) {
    StreamInfo stream = source_->info();
    const bool is_for_pictures = has_picture_ending(output);
    result.size = choose_size(decoded, result.upright_size(), stream, is_for_pictures);
    result.size = result.upright_size();  // This turns the upright size into the stored one.
    if (draws_halves()) result.format.layout = layout_for_both(decoded.format, result.format);
    if (stream.is_from_pictures && !is_for_pictures) {
      const bool keeps_alpha = has_alpha(result.format);
      result = default_yuv420_frame(result.size);
      if (keeps_alpha) result.format.layout = Layout::Yuva;
    }
    if (stream.field_order != FieldOrder::Progressive) {
      notes_.add("the video is interlaced, and the model sees both fields as one picture");
      // Vertical resampling mixes both fields in each row, so no player could separate them again.
      if (result.size.height != decoded.size.height) stream.field_order = FieldOrder::Progressive;
    }
    sink_ = open_sink(output, *source_, stream, result, context_);
  }

  /// Returns the function that reads the windows whose results are still needed.
  Pipeline::WindowReader window_reader() {
    // With `every`, the model runs again on the last frame that is done, to interpolate from its result.
    const std::int64_t first_pts = progress_.resumed_frames > 0
                                       ? journal_->checkpoint().last_pts + (video_.every > 1 ? 0 : 1)
                                       : INT64_MIN;
    return [reader = FrameWindowReader(*source_, workers_[0].effect().frame_count()), first_pts,
            left = is_one_still_ ? 1 : INT64_MAX](const std::stop_token& stop) mutable {
      FrameWindow window = left-- > 0 ? reader.next(stop) : FrameWindow();
      while (!window.empty() && centre_of(window).pts < first_pts) window = reader.next(stop);
      return window;
    };
  }

  /// Runs the pipeline, and writes its results. Returns whether it reached the end of the video.
  bool transfer(const VideoObserver& observe) {
    Pipeline::WindowReader reader = window_reader();
    Pipeline pipeline(std::move(reader), std::move(workers_), *state_, queue_depth_, video_.every);
    bool has_ended = false;
    while (!has_ended && (!observe || observe(progress_))) {
      std::optional<Pipeline::Result> next = pipeline.next();
      // Ask the observer before `get` can throw: a signal that stops this program also stops the one that
      // pipes into it, in the middle of a frame.
      if (!next) continue;
      if (observe && !observe(progress_)) break;
      const std::optional<Frame> frame = next->get();
      if (has_ended = !frame; !has_ended) write(*frame);
    }
    if (journal_ && progress_.frames > journal_->checkpoint().frames && (has_ended || last_.state)) commit();
    return has_ended;
  }

  void write(const Frame& frame) {
    if (progress_.resumed_frames > 0 && frame.pts <= journal_->checkpoint().last_pts) return;
    sink_->write(frame);
    last_ = frame.with_pixels_of({});
    ++progress_.frames;
    if (const std::optional<double> length = state_->clock.duration_seconds; length > 0)
      progress_.fraction = std::min(state_->clock.seconds_at(frame.pts + frame.duration) / *length, 1.0);
    progress_.precision = runner_context_.precision;
    progress_.notes = notes_.all();
    if (!journal_ || !timer_.is_due()) return;
    state_->wants_state = !frame.state;
    if (frame.state) commit();
  }

  void commit() {
    sink_->end_segment();
    journal_->commit({progress_.frames, last_.pts,
                      static_cast<double>(last_.pts) * state_->clock.time_base.value(),
                      last_.state.value_or(std::vector<Tensor>())});
    timer_.restart();
  }

  VideoOptions video_;
  const FrameOptions& frames_;
  std::vector<ChainPart> parts_;
  Notes notes_;
  FramePool pool_;
  Context context_{video_, pool_, notes_};
  RunnerContext runner_context_;
  std::deque<PartRunner> early_runners_;  ///< They run all parts but the last, on the thread that reads.
  std::vector<Worker> workers_;
  bool is_one_still_ = false;
  std::optional<Journal> journal_;
  CheckpointTimer timer_;
  std::unique_ptr<Source> source_;
  std::unique_ptr<Sink> sink_;
  std::optional<PipelineState> state_;
  std::size_t queue_depth_ = 1;
  Frame last_;  ///< The last frame that was written, without its pixels.
  VideoProgress progress_;
};

}  // namespace
}  // namespace video

VideoProgress run_on_video(const Model& model, const Device& device, const std::filesystem::path& input,
                           const std::filesystem::path& output, const VideoOptions& video,
                           const FrameOptions& frames, const SessionOptions& session,
                           const VideoObserver& observe) {
  video::check(video);
  return video::VideoRun(model, device, video, frames, session).run(input, output, observe);
}

}  // namespace impasto
