#include "media/video/ffmpeg/source.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "base/text.h"
#include "frames/texture.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/decoder.h"
#include "media/video/ffmpeg/demuxer.h"
#include "media/video/ffmpeg/gif.h"
#include "media/video/ffmpeg/hardware.h"
#include "media/video/ffmpeg/hdr.h"
#include "media/video/ffmpeg/pipe_reader.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "media/video/ffmpeg/side_streams.h"

namespace impasto::video::ffmpeg {
namespace {

Rational to_rational(AVRational ratio) {
  return ratio.num > 0 && ratio.den > 0 ? Rational{ratio.num, ratio.den} : Rational{};
}

/// Sets a texture's rotation and flip from the stream's display matrix, which maps the direction of a row to
/// (a, b) and that of a column to (c, d).
void set_orientation(Texture& texture, const AVStream& stream) {
  for (const AVPacketSideData& data : side_data_of(stream)) {
    if (data.type != AV_PKT_DATA_DISPLAYMATRIX || data.size < 9 * sizeof(std::int32_t)) continue;
    const auto* matrix = reinterpret_cast<const std::int32_t*>(data.data);
    const auto [a, b, c, d] = std::array{1.0 * matrix[0], 1.0 * matrix[1], 1.0 * matrix[3], 1.0 * matrix[4]};
    texture.bottom_up = a * d < b * c;
    texture.quarter_turns = static_cast<int>(std::lround(std::atan2(b, a) * 2 / std::numbers::pi) + 4) % 4;
  }
}

FieldOrder field_order_of(const AVFrame& frame, const AVCodecParameters& codec) {
  if (is_interlaced(frame)) return is_top_field_first(frame) ? FieldOrder::TopFirst : FieldOrder::BottomFirst;
  // These codecs flag interlacing in each frame. For the others, only the container may know the field order.
  if (is_any_of(codec.codec_id, {AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_H264, AV_CODEC_ID_VC1}))
    return FieldOrder::Progressive;
  if (is_any_of(codec.field_order, {AV_FIELD_TT, AV_FIELD_TB})) return FieldOrder::TopFirst;
  return is_any_of(codec.field_order, {AV_FIELD_BB, AV_FIELD_BT}) ? FieldOrder::BottomFirst
                                                                  : FieldOrder::Progressive;
}

/// Returns a frame's size and properties without its pixels, whose memory a hardware decoder needs back.
FramePtr properties_of(const AVFrame& frame, AVPixelFormat format) {
  FramePtr properties = owned(av_frame_alloc());
  check(av_frame_copy_props(properties.get(), &frame));
  properties->format = format;
  properties->width = frame.width;
  properties->height = frame.height;
  return properties;
}

class FfmpegSource final : public ContainerSource {
 public:
  FfmpegSource(std::string name, std::optional<InputStream> pipe, const Context& context)
      : name_(std::move(name)), context_(context) {
    with_error_context([&] {
      if (pipe) pipe_.emplace(std::move(*pipe));
      video_ = &demuxer_.emplace(name_, context, pipe_ ? &pipe_->io() : nullptr).video();
      check_frame_size({video_->codecpar->width, video_->codecpar->height});
      decoder_.emplace(*video_, context);
      init_stream_info();
    });
  }

  const StreamInfo& info() const override { return info_; }
  const std::string& name() const override { return name_; }
  const AVFormatContext& container() const override { return demuxer_->container(); }
  const AVStream& video() const override { return *video_; }
  const AVFrame& first_frame() const override { return *first_; }
  double start_timestamp() const override { return demuxer_->start_timestamp(); }
  bool is_cut_off() const override { return is_cut_off_; }

  std::optional<Frame> read(const std::stop_token& stop) override {
    std::optional<Frame> frame;
    if (pipe_) pipe_->stop_with(stop);
    with_error_context([&] { frame = next_frame(stop); });
    return frame;
  }

  SidePackets trailing_side_packets() override { return demuxer_->take_side_packets(); }

  void skip_towards(double seconds, const std::stop_token& stop) override {
    with_error_context([&] {
      if (!demuxer_->drop_packets_towards(seconds, stop)) return;
      decoder_->flush_buffers();
      is_in_preroll_ = true;
    });
  }

 private:
  template <class Action>
  void with_error_context(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("cannot read {} as a video: {}", name_, error.what());
    }
  }

  void init_stream_info() {
    AVFormatContext& container = demuxer_->container();
    info_.time_base = to_rational(video_->time_base);
    info_.frame_rate = to_rational(av_guess_frame_rate(&container, video_, nullptr));
    if (info_.frame_rate.numerator == 0) info_.frame_rate = {25, 1};
    for (const AVStream* stream : demuxer_->streams()) {
      if (stream != video_ && !is_chapter_track(*stream))
        info_.side_streams.push_back(describe_stream(*stream));
    }
    if (std::string_view(container.iformat->name) == "gif" && !pipe_) gif_ = scan_gif(name_);
    info_.loop_count = gif_ ? gif_->loop_count : 0;
    const VideoOptions& options = context_.options;
    std::optional<double> end = options.end;
    if (container.duration > 0)
      end = std::min(end.value_or(INFINITY), static_cast<double>(container.duration) / AV_TIME_BASE);
    if (end) info_.duration_seconds = *end - options.start;
  }

  std::optional<Frame> next_frame(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      FramePtr decoded = owned(av_frame_alloc());
      const int status = decoder_->receive_frame(*decoded);
      if (status == AVERROR_EOF) {
        handle_eof();
        break;
      }
      if (status == AVERROR(EAGAIN)) {
        tolerate_damage(decoder_->send_packet(demuxer_->next_video_packet()));
      } else if (tolerate_damage(status)) {
        const auto [pts, duration] = timing_of(*decoded);
        if (demuxer_->is_past_end(pts, video_->time_base)) break;
        if (pts < 0 && context_.options.start > 0) continue;
        is_in_preroll_ = false;
        Frame frame = frame_of(std::move(decoded));
        frame.pts = pts;
        frame.duration = duration;
        frame.side_packets = demuxer_->take_side_packets();
        return frame;
      }
    }
    if (!stop.stop_requested()) demuxer_->read_side_packets_until(INFINITY);
    return std::nullopt;
  }

  /// Returns whether `status` is a success. Corrupt data only adds a note, since recordings often have a few
  /// bad packets and those should not abort a long run.
  bool tolerate_damage(int status) {
    if (status == AVERROR(ENOMEM) || status == AVERROR_PATCHWELCOME || status == AVERROR(ENOSYS))
      check(status);
    if (status >= 0) return true;
    ends_in_damage_ = true;
    // When decoding starts midway, the first frames lack their references, which is not corruption.
    if (!is_in_preroll_) note_damage(context_.notes);
    return false;
  }

  void handle_eof() {
    // If a format stores no duration, a corrupt last frame is the only sign of truncation.
    is_cut_off_ = gif_ ? gif_->is_cut_off
                       : demuxer_->is_cut_off() || (ends_in_damage_ && !has_stored_duration(container()));
    if (!is_cut_off_) return;
    const double reached = static_cast<double>(last_pts_.value_or(0)) * av_q2d(video_->time_base);
    context_.notes.add(
        fmt::format("the input is cut off after {:.1f} seconds", context_.options.start + reached));
  }

  /// Returns a frame's PTS and duration. A missing or non-monotonic PTS is derived from the previous frame's.
  std::pair<std::int64_t, std::int64_t> timing_of(const AVFrame& frame) {
    const Rational rate = info_.frame_rate;
    const std::int64_t nominal_duration =
        std::max<std::int64_t>(av_rescale_q(1, {rate.denominator, rate.numerator}, video_->time_base), 1);
    std::int64_t pts = frame.best_effort_timestamp;
    if (pts == AV_NOPTS_VALUE) {
      pts = last_pts_ ? *last_pts_ + nominal_duration : -ticks_of(context_.options.start, video_->time_base);
    } else if (last_pts_ && pts <= *last_pts_) {
      pts = *last_pts_ + 1;
    }
    last_pts_ = pts;
    return {pts, duration_of(frame) > 0 ? duration_of(frame) : nominal_duration};
  }

  Frame frame_of(FramePtr decoded) {
    ends_in_damage_ = decoded->decode_error_flags != 0;
    if (ends_in_damage_) note_damage(context_.notes);
    const FieldOrder field_order = field_order_of(*decoded, *video_->codecpar);
    const Rational sample_aspect_ratio =
        to_rational(av_guess_sample_aspect_ratio(&demuxer_->container(), video_, decoded.get()));
    const AVPixelFormat stored = decoder_->software_format(*decoded);
    if (!first_) {
      first_ = properties_of(*decoded, stored);
      info_.field_order = field_order;
      info_.sample_aspect_ratio = sample_aspect_ratio;
      info_.colorimetry = read_colorimetry(*video_, *first_);
    }
    const AVPixelFormat given = stored_format(decoded->format, decoded->hw_frames_ctx);
    const AVPixelFormat usable = nearest_texture_format(given);
    if (usable != given || decoded->linesize[0] < 0) decoded = converter_.convert(*decoded, usable);

    Texture texture{*texture_format(usable), {decoded->width, decoded->height}};
    PixelFormat& format = texture.format;
    format.limited = is_yuv(format) ? decoded->color_range != AVCOL_RANGE_JPEG && !is_full_range(stored)
                                    : colours_of(format) == 1 && decoded->color_range == AVCOL_RANGE_MPEG;
    if (is_yuv(format)) {
      if (!matrix_)
        matrix_ =
            choose_matrix(matrix_of(decoded->colorspace), texture.size, context_.options, context_.notes);
      format.matrix = context_.options.matrix.value_or(matrix_of(decoded->colorspace).value_or(*matrix_));
      format.siting = siting_of(decoded->chroma_location, is_full_range(stored));
    }
    point_at(texture, *decoded);
    set_orientation(texture, *video_);
    Frame frame = decoded->hw_frames_ctx != nullptr ? decoder_->copy_surface(texture)
                                                    : Frame{texture, std::move(decoded)};
    frame.field_order = field_order;
    frame.sample_aspect_ratio = sample_aspect_ratio;
    return frame;
  }

  std::string name_;
  Context context_;
  std::optional<PipeReader> pipe_;
  std::optional<Demuxer> demuxer_;
  AVStream* video_ = nullptr;
  std::optional<Decoder> decoder_;
  PixelFormatConverter converter_;
  StreamInfo info_;
  std::optional<GifStructure> gif_;
  FramePtr first_;
  std::optional<Matrix> matrix_;
  std::optional<std::int64_t> last_pts_;
  bool ends_in_damage_ = false;  ///< Whether no intact frame has followed the last decoding error.
  bool is_in_preroll_ = context_.options.start > 0;
  bool is_cut_off_ = false;
};

}  // namespace

std::unique_ptr<Source> open_source(const std::string& name, std::optional<InputStream> pipe,
                                    const Context& context) {
  return std::make_unique<FfmpegSource>(name, std::move(pipe), context);
}

}  // namespace impasto::video::ffmpeg
