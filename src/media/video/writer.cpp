#include "base/fail.h"
#include "media/video/formats.h"

namespace impasto {
namespace {

/// A source without frames, which describes the stream to a sink when the frames come from the caller.
class NullSource final : public video::Source {
 public:
  explicit NullSource(int rate)
      : info_{.time_base = {1, rate}, .frame_rate = {rate, 1}, .sample_aspect_ratio = {1, 1}} {}

  const video::StreamInfo& info() const override { return info_; }
  std::optional<video::Frame> read(const std::stop_token& /*stop*/) override { return std::nullopt; }

 private:
  video::StreamInfo info_;
};

}  // namespace

struct VideoWriter::State {
  video::Sink& open_sink() const {
    if (!sink) fail("the video is finished");
    return *sink;
  }

  VideoProgress finish(video::Completion completion) {
    if (frames == 0) fail("a video needs at least one frame");
    std::filesystem::path file = open_sink().finish({}, completion);
    sink.reset();
    return {.frames = frames, .notes = notes.all(), .file = std::move(file)};
  }

  VideoOptions options;
  video::FramePool pool;
  NullSource source;
  FrameSession conversion;
  video::Notes notes;
  video::Context context{options, pool, notes};
  std::unique_ptr<video::Sink> sink;
  std::int64_t frames = 0;
};

VideoWriter::VideoWriter(const Queue& queue, const std::filesystem::path& output, Size size, int rate,
                         const VideoOptions& options)
    : state_(new State{options, video::FramePool(queue.device()), NullSource(rate),
                       FrameSession(video::identity_model(), queue, {}, {.precision = Precision::Fp32})}) {
  if (rate < 1) fail("a video cannot have {} frames a second", rate);
  video::check_frame_size(size);
  video::check_quality(options);
  const Texture format = is_sequence(output) ? Texture{{}, size} : video::default_yuv420_frame(size);
  state_->sink = video::open_sink(output, state_->source, state_->source.info(), format, state_->context);
}

VideoWriter::VideoWriter(VideoWriter&& other) noexcept = default;
VideoWriter& VideoWriter::operator=(VideoWriter&& other) noexcept = default;
VideoWriter::~VideoWriter() = default;

void VideoWriter::write(const Texture& frame) {
  video::Frame converted = state_->open_sink().allocate_frame();
  state_->conversion.run(frame, converted.texture);
  converted.pts = state_->frames++;
  converted.duration = 1;
  state_->sink->write(converted);
}

std::vector<Note> VideoWriter::finish() { return state_->finish(video::Completion::Complete).notes; }

VideoProgress VideoWriter::finish_early() { return state_->finish(video::Completion::Partial); }

}  // namespace impasto
