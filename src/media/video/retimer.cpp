#include "media/video/retimer.h"

#include <climits>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "frames/texture.h"
#include "media/video/interpolating_model.h"
#include "media/video/scene_cuts.h"

namespace impasto::video {
namespace {

/// The time of an output frame.
struct Instant {
  std::int64_t pts = 0;
  std::int64_t duration = 0;
  double timestep = 0;  ///< The position between two input frames, from 0 at the earlier to 1 at the later.
};

/// Places the output frames among the input's. A whole factor divides each interval evenly, so that a
/// variable rate stays variable. Any other rate is constant.
class Schedule {
 public:
  Schedule(const StreamInfo& input, const Clock& clock, FrameRate rate) : input_(clock), output_(clock) {
    const double wanted = rate.is_factor ? rate.value * input.frame_rate.value() : rate.value;
    rate_ = rational_rate(wanted);
    const double largest = std::max(input.frame_rate.numerator, clock.time_base.denominator);
    if (rate.is_factor && rate.value == std::floor(rate.value) && rate.value * largest <= INT_MAX) {
      factor_ = static_cast<int>(rate.value);
      rate_ = {input.frame_rate.numerator * factor_, input.frame_rate.denominator};
      output_.time_base.denominator *= factor_;
      output_.first_pts *= factor_;
      return;
    }
    // Video that starts later than its sound needs finer ticks than whole frames, to stay in step.
    constexpr int kFineTicks = 100;
    ticks_per_frame_ = clock.first_pts == 0 ? 1 : kFineTicks;
    output_.time_base = {rate_.denominator, rate_.numerator * ticks_per_frame_};
    output_.first_pts = std::llround(static_cast<double>(clock.first_pts) * clock.time_base.value() /
                                     output_.time_base.value());
  }

  Rational rate() const { return rate_; }
  const Clock& clock() const { return output_; }

  /// Returns the output frames from the input's timestamp `begin` to before `end`.
  std::deque<Instant> between(std::int64_t begin, std::int64_t end) const {
    std::deque<Instant> instants;
    for (int i = 0; i < factor_; ++i)
      instants.push_back({begin * factor_ + i * (end - begin), end - begin, 1.0 * i / factor_});
    if (factor_ > 0) return instants;
    const double from = position_of(begin);
    const double to = position_of(end);
    constexpr double kMaxFrames = 1e6;
    if (to - from > kMaxFrames) fail("the video's times jump by {:.0f} seconds", (to - from) / rate_.value());
    for (auto frame = static_cast<std::int64_t>(std::ceil(from)); static_cast<double>(frame) < to; ++frame) {
      instants.push_back({output_.first_pts + frame * ticks_per_frame_, ticks_per_frame_,
                          (static_cast<double>(frame) - from) / (to - from)});
    }
    return instants;
  }

 private:
  /// Returns an input's time in output frames. Containers round their times, Matroska to milliseconds, so one
  /// that is as near to an output frame as that is taken to be on it.
  double position_of(std::int64_t pts) const {
    constexpr double kMaxRounding = 0.001;
    const double position = input_.seconds_at(pts) * rate_.value();
    const double rounding = input_.time_base.value() <= kMaxRounding ? input_.time_base.value() : 1e-9;
    return std::abs(position - std::round(position)) <= rounding * rate_.value() ? std::round(position)
                                                                                 : position;
  }

  Clock input_;
  Clock output_;
  Rational rate_;
  int factor_ = 0;
  int ticks_per_frame_ = 1;
};

class Retimer final : public FilterSource {
 public:
  Retimer(std::unique_ptr<Source> source, PartRunner& interpolator, FrameRate rate, const Clock& clock,
          Notes& notes)
      : FilterSource(std::move(source)),
        interpolator_(interpolator),
        notes_(notes),
        info_(this->source().info()),
        schedule_(info_, clock, rate),
        thumbnailer_(identity_model(), interpolator.queue(), conversion_part().options) {
    info_.frame_rate = schedule_.rate();
    info_.time_base = schedule_.clock().time_base;
    info_.field_order = FieldOrder::Progressive;
    set_timestep(0.5);  // The first change makes the timestep an input of the plan.
  }

  const Clock& clock() const { return schedule_.clock(); }
  const StreamInfo& info() const override { return info_; }

  std::optional<Frame> read(const std::stop_token& stop) override {
    while (instants_.empty()) {
      if (!advance(stop)) return std::nullopt;
    }
    const Instant instant = instants_.front();
    instants_.pop_front();
    Frame frame = inputs_[0].frame;
    if (instant.timestep > 0 && interpolates_) {
      set_timestep(instant.timestep);
      frame = frame.with_pixels_of(interpolator_.run_to_intermediate({frame, inputs_[1].frame}, clock()));
      if (has_alpha(frame.texture.format))
        notes_.add("alpha is not interpolated: a new frame has that of the next");
    }
    frame.pts = instant.pts;
    frame.duration = instant.duration;
    frame.number.reset();
    frame.side_packets = std::exchange(side_packets_, {});
    return frame;
  }

  SidePackets trailing_side_packets() override {
    std::ranges::move(source().trailing_side_packets(), std::back_inserter(side_packets_));
    return std::exchange(side_packets_, {});
  }

 private:
  struct Input {
    Frame frame;
    Tensor thumbnail;
    std::optional<double> change;  ///< The change from the frame before.
  };

  void set_timestep(double timestep) {
    interpolator_.effect().set_inputs(
        {{kTimestepInput, Tensor::floats({1}, {static_cast<float>(timestep)})}});
  }

  /// Moves on to the interval after the next input frame. Returns false at the end.
  bool advance(const std::stop_token& stop) {
    if (!inputs_.empty()) inputs_.pop_front();
    while (inputs_.size() < 3 && !has_ended_) read_input(stop);
    if (inputs_.empty() || stop.stop_requested()) return false;
    Frame& frame = inputs_[0].frame;
    std::ranges::move(std::exchange(frame.side_packets, {}), std::back_inserter(side_packets_));
    instants_ =
        schedule_.between(frame.pts, inputs_.size() > 1 ? inputs_[1].frame.pts : frame.pts + frame.duration);
    interpolates_ =
        inputs_.size() > 1 && format_of(frame.texture) == format_of(inputs_[1].frame.texture) && !is_cut();
    return true;
  }

  bool is_cut() const {
    std::optional<double> around = inputs_[0].change;
    if (inputs_.size() > 2) around = std::min(*inputs_[2].change, around.value_or(INFINITY));
    return is_scene_cut(*inputs_[1].change, around);
  }

  void read_input(const std::stop_token& stop) {
    std::optional<Frame> frame = source().read(stop);
    if (has_ended_ = !frame; has_ended_) return;
    const Tensor thumbnail(DataType::UInt8, {kThumbnailSize.height, kThumbnailSize.width, 3});
    thumbnailer_.run(frame->texture, Texture::of(thumbnail));
    std::optional<double> change;
    if (!inputs_.empty()) change = unexplained_change(inputs_.back().thumbnail, thumbnail);
    inputs_.push_back({std::move(*frame), thumbnail, change});
  }

  PartRunner& interpolator_;
  Notes& notes_;
  StreamInfo info_;
  Schedule schedule_;
  FrameSession thumbnailer_;
  std::deque<Input> inputs_;  ///< The two ends of the current interval, and the frame after those.
  std::deque<Instant> instants_;
  SidePackets side_packets_;
  bool interpolates_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Source> retimed(std::unique_ptr<Source> source, PartRunner& interpolator, FrameRate rate,
                                Clock& clock, Notes& notes) {
  auto retimer = std::make_unique<Retimer>(std::move(source), interpolator, rate, clock, notes);
  clock = retimer->clock();
  return retimer;
}

}  // namespace impasto::video
