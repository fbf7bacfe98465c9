#include "media/video/picture_source.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "impasto/media.h"

namespace impasto::video {
namespace {

/// Repeats one picture for a fixed number of frames.
class StillSource final : public Source {
 public:
  StillSource(const Picture& picture, const VideoOptions& options)
      : pixels_(std::make_shared<Tensor>(picture.pixels)),
        count_(options.frames),
        is_cut_off_(picture.is_cut_off),
        info_(stream_of_pictures(count_, options)) {}

  const StreamInfo& info() const override { return info_; }
  bool is_cut_off() const override { return is_cut_off_; }

  std::optional<Frame> read(const std::stop_token& /*stop*/) override {
    if (next_ >= count_) return std::nullopt;
    return Frame{picture_texture(*pixels_), pixels_, next_++, 1};
  }

 private:
  std::shared_ptr<Tensor> pixels_;
  std::int64_t count_;
  bool is_cut_off_;
  std::int64_t next_ = 0;
  StreamInfo info_;
};

class AnimationSource final : public Source {
 public:
  AnimationSource(const Picture& picture, const VideoOptions& options) : is_cut_off_(picture.is_cut_off) {
    const Animation& animation = picture.animation;
    double start = 0;
    for (std::size_t index = 0; index < animation.delays.size(); ++index) {
      const double end = start + seconds_of(animation.delays[index]);
      const double time = static_cast<double>(ticks(start)) / kTicksPerSecond;
      if (time >= options.start && time < options.end.value_or(end)) {
        const auto pixels =
            std::make_shared<Tensor>(index == 0 ? picture.pixels : animation.later_frames[index - 1]);
        frames_.push_back(
            {Texture::of(*pixels), pixels, ticks(start) - ticks(options.start), ticks(end) - ticks(start)});
      }
      start = end;
    }
    info_.duration_seconds = std::min(start, options.end.value_or(start)) - options.start;
    const double mean_rate = static_cast<double>(animation.delays.size()) / start;
    info_.frame_rate = {std::max(static_cast<int>(std::lround(mean_rate * 1000)), 1), 1000};
    info_.loop_count =
        animation.plays == 1 ? -1 : static_cast<int>(std::clamp(animation.plays, 1U, 0x10000U) - 1);
  }

  const StreamInfo& info() const override { return info_; }
  bool is_cut_off() const override { return is_cut_off_; }

  std::optional<Frame> read(const std::stop_token& /*stop*/) override {
    if (frames_.empty()) return std::nullopt;
    Frame frame = std::move(frames_.front());
    frames_.pop_front();
    return frame;
  }

 private:
  static constexpr int kTicksPerSecond = 1000;

  static std::int64_t ticks(double seconds) { return std::llround(seconds * kTicksPerSecond); }

  /// Converts a delay to seconds. A delay of zero becomes 0.1 s, as in browsers.
  static double seconds_of(Animation::Delay delay) {
    if (delay.numerator == 0) return 0.1;
    return std::max(static_cast<double>(delay.numerator) / delay.denominator, 1.0 / kTicksPerSecond);
  }

  std::deque<Frame> frames_;
  bool is_cut_off_;
  StreamInfo info_{.time_base = {1, kTicksPerSecond}, .sample_aspect_ratio = {1, 1}};
};

}  // namespace

Rational picture_rate(const VideoOptions& options) {
  return rational_rate(options.input_fps.value_or(VideoOptions::kStillRate));
}

StreamInfo stream_of_pictures(std::int64_t count, const VideoOptions& options) {
  const Rational rate = picture_rate(options);
  return {.time_base = {rate.denominator, rate.numerator},
          .frame_rate = rate,
          .sample_aspect_ratio = {1, 1},
          .duration_seconds = static_cast<double>(count) / rate.value(),
          .is_from_pictures = true};
}

std::unique_ptr<Source> open_picture_source(const std::filesystem::path& file, const Context& context) {
  const VideoOptions& options = context.options;
  const Picture picture = options.frames > 1 ? read_picture(file) : read_whole_picture(file);
  for (const std::string& what : picture.left_out) context.notes.add("left out " + what);
  if (picture.animation.later_frames.empty()) return std::make_unique<StillSource>(picture, options);
  return std::make_unique<AnimationSource>(picture, options);
}

}  // namespace impasto::video
