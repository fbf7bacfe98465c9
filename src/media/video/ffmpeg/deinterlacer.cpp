#include <algorithm>
#include <deque>
#include <utility>

#include "frames/texture.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/filter_graph.h"
#include "media/video/ffmpeg/pixel_formats.h"

namespace impasto::video::ffmpeg {
namespace {

/// Runs each sequence of interlaced frames through FFmpeg's bwdif filter. Progressive frames pass through.
///
/// The output has one frame rate, which the first frame decides. If that frame is interlaced, every frame
/// becomes two, so that the motion of both fields is kept.
class Deinterlacer final : public FilterSource {
 public:
  Deinterlacer(std::unique_ptr<Source> source, const Context& context)
      : FilterSource(std::move(source)), context_(context) {}

  const StreamInfo& info() const override { return info_ ? *info_ : source().info(); }

  std::optional<Frame> read(const std::stop_token& stop) override {
    while (ready_.empty() && !has_ended_) {
      std::optional<Frame> frame = source().read(stop);
      if (stop.stop_requested()) return std::nullopt;
      has_ended_ = !frame;
      has_ended_ ? flush() : process(std::move(*frame));
    }
    if (ready_.empty()) return std::nullopt;
    Frame frame = std::move(ready_.front());
    ready_.pop_front();
    return frame;
  }

 private:
  bool needs_filter(const Frame& frame) const {
    constexpr std::int64_t kMinDimension = 16;  // The filter needs a few rows and columns in every plane.
    const bool is_forced = context_.options.deinterlace == Deinterlacing::On;
    if (frame.field_order == FieldOrder::Progressive && !is_forced) return false;
    if (std::min(frame.texture.size.width, frame.texture.size.height) < kMinDimension) return false;
    // Y4M can be read without FFmpeg, in which case it stays interlaced.
    return is_forced || has_filters();
  }

  void init_stream_info(bool starts_interlaced) {
    info_ = source().info();
    if (!starts_interlaced) return;
    info_->field_order = FieldOrder::Progressive;
    if (std::max(info_->time_base.denominator, info_->frame_rate.numerator) > INT_MAX / 2) return;
    outputs_per_frame_ = 2;
    info_->time_base.denominator *= 2;
    info_->frame_rate.numerator *= 2;
  }

  void process(Frame frame) {
    const bool is_interlaced = needs_filter(frame);
    if (!info_) init_stream_info(is_interlaced);
    frame.pts *= outputs_per_frame_;
    frame.duration *= outputs_per_frame_;
    if (!is_interlaced || format_of(frame.texture) != format_) flush();
    pending_.push_back(frame);
    if (is_interlaced) return filter(frame);
    for (int i = 0; i < outputs_per_frame_; ++i) emit(frame.texture, frame.memory);
  }

  void filter(const Frame& frame) {
    const FramePtr picture = view_of(frame.texture, ffmpeg_format(frame.texture.format));
    picture->pts = next_index_++;
    mark_interlaced(*picture, frame.field_order != FieldOrder::BottomFirst);
    if (!graph_) {
      const bool doubles = outputs_per_frame_ == 2;
      format_ = format_of(frame.texture);
      graph_.emplace(fmt::format("bwdif=mode={},format={}", doubles ? "send_field" : "send_frame",
                                 av_get_pix_fmt_name(static_cast<AVPixelFormat>(picture->format))),
                     *picture, thread_count(context_.options));
      context_.notes.add(doubles ? "deinterlaced the video, with a frame for each field"
                                 : "deinterlaced the frames that are interlaced",
                         "deinterlace");
    }
    graph_->push(picture.get());
    drain();
  }

  void flush() {
    if (!graph_) return;
    graph_->push(nullptr);
    drain();
    graph_.reset();
  }

  void drain() {
    while (FramePtr picture = graph_->pull()) {
      if (pending_.empty()) continue;
      Texture texture = pending_.front().texture;
      point_at(texture, *picture);
      emit(texture, std::move(picture));
    }
  }

  /// Queues the next output of the oldest pending input frame, and assigns its timestamp.
  void emit(const Texture& texture, std::shared_ptr<void> memory) {
    Frame& input = pending_.front();
    if (emitted_ == 0 && pending_.size() > 1 && outputs_per_frame_ == 2) {
      // With field-coded pictures, the reported duration is that of a single field.
      input.duration = std::min(pending_[1].pts - input.pts, 2 * input.duration);
    }
    const std::int64_t duration = input.duration / outputs_per_frame_;
    ready_.push_back({texture, std::move(memory), input.pts + emitted_ * duration, duration,
                      std::exchange(input.side_packets, {}), FieldOrder::Progressive,
                      input.sample_aspect_ratio});
    if (++emitted_ < outputs_per_frame_) return;
    emitted_ = 0;
    pending_.pop_front();
  }

  Context context_;
  std::optional<StreamInfo> info_;
  int outputs_per_frame_ = 1;
  std::optional<FilterGraph> graph_;
  TextureFormat format_;  ///< The input format of `graph_`.
  std::int64_t next_index_ = 0;
  std::deque<Frame> pending_;  ///< The input frames that still have outputs to come.
  int emitted_ = 0;            ///< The number of outputs emitted for the first of `pending_`.
  std::deque<Frame> ready_;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Source> deinterlaced(std::unique_ptr<Source> source, const Context& context) {
  return std::make_unique<Deinterlacer>(std::move(source), context);
}

}  // namespace impasto::video::ffmpeg
