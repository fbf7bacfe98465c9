#include "media/video/ffmpeg/source.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "frames/texture.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "media/video/ffmpeg/side_streams.h"

namespace impasto::video::ffmpeg {
namespace {

struct CloseInput {
  void operator()(AVFormatContext* container) const { avformat_close_input(&container); }
};

Ratio ratio_of(AVRational ratio) {
  return ratio.num > 0 && ratio.den > 0 ? Ratio{ratio.num, ratio.den} : Ratio{};
}

/// A display matrix takes the direction of a row to (a, b), and that of a column to (c, d).
void orient(Texture& texture, const AVStream& stream) {
  for (const AVPacketSideData& data : side_data_of(stream)) {
    if (data.type != AV_PKT_DATA_DISPLAYMATRIX || data.size < 9 * sizeof(std::int32_t)) continue;
    const auto* matrix = reinterpret_cast<const std::int32_t*>(data.data);
    const auto [a, b, c, d] = std::array{1.0 * matrix[0], 1.0 * matrix[1], 1.0 * matrix[3], 1.0 * matrix[4]};
    texture.bottom_up = a * d < b * c;
    texture.quarter_turns = static_cast<int>(std::lround(std::atan2(b, a) * 2 / std::numbers::pi) + 4) % 4;
  }
}

class FfmpegSource final : public Original {
 public:
  FfmpegSource(const std::filesystem::path& path, const Context& context)
      : name_(path.string()), context_(context) {
    named([&] {
      open_container();
      open_decoder();
      describe();
      seek();
    });
  }

  const StreamInfo& info() const override { return info_; }
  const AVFormatContext& container() const override { return *container_; }
  const AVStream& video() const override { return *video_; }
  const AVFrame& first_frame() const override { return *first_; }

  std::optional<Frame> read(const std::stop_token& stop) override {
    std::optional<Frame> frame;
    named([&] { frame = next_frame(stop); });
    return frame;
  }

  std::shared_ptr<Companions> last_companions() override { return companions_; }

 private:
  template <class Action>
  void named(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("cannot read {} as a video: {}", name_, error.what());
    }
  }

  void open_container() {
    // A name is never an address, and a playlist cannot reach for one.
    Dictionary options;
    options.set("protocol_whitelist", "file");
    AVFormatContext* container = nullptr;
    const AVInputFormat* camera = is_camera(name_) ? camera_format() : nullptr;
    check(avformat_open_input(&container, (camera != nullptr ? name_ : "file:" + name_).c_str(), camera,
                              options.address()));
    container_.reset(container);
    check(avformat_find_stream_info(container, nullptr));
    const int index = av_find_best_stream(container, AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    if (index < 0 || (container->streams[index]->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0)
      fail("it has no video stream");
    video_ = container->streams[index];
    stream_count_ = static_cast<int>(container->nb_streams);
    check_frame_size({video_->codecpar->width, video_->codecpar->height});
  }

  void open_decoder() {
    // WebM keeps alpha beside the frames, where only libvpx looks for it.
    const AVCodec* with_alpha =
        av_dict_get(video_->metadata, "alpha_mode", nullptr, 0) == nullptr
            ? nullptr
            : avcodec_find_decoder_by_name(video_->codecpar->codec_id == AV_CODEC_ID_VP8 ? "libvpx"
                                                                                         : "libvpx-vp9");
    decoder_ = open_decoder_for(*video_, with_alpha != nullptr && with_alpha->id == video_->codecpar->codec_id
                                             ? with_alpha
                                             : nullptr);
  }

  void describe() {
    const AVFieldOrder order = video_->codecpar->field_order;
    info_.time_unit = ratio_of(video_->time_base);
    info_.frame_rate = ratio_of(av_guess_frame_rate(container_.get(), video_, nullptr));
    if (info_.frame_rate.numerator == 0) info_.frame_rate = {25, 1};
    info_.pixel_aspect = ratio_of(av_guess_sample_aspect_ratio(container_.get(), video_, nullptr));
    if (order == AV_FIELD_TT || order == AV_FIELD_TB) info_.fields = Fields::TopFirst;
    if (order == AV_FIELD_BB || order == AV_FIELD_BT) info_.fields = Fields::BottomFirst;
    for (const AVStream* stream : std::span(container_->streams, stream_count_)) {
      if (stream != video_ && !holds_chapters(*stream)) info_.others.push_back(describe_stream(*stream));
    }
    const VideoOptions& options = context_.options;
    std::optional<double> end = options.end;
    if (container_->duration > 0)
      end = std::min(end.value_or(INFINITY), seconds(container_->duration, AV_TIME_BASE_Q));
    if (end) info_.seconds = *end - options.start;
  }

  static double seconds(std::int64_t time, AVRational unit) {
    return static_cast<double>(time) * av_q2d(unit);
  }

  /// The time of a stream that lies this long after the input's start.
  std::int64_t time_at(double after, AVRational unit) const {
    const double origin =
        container_->start_time == AV_NOPTS_VALUE ? 0 : seconds(container_->start_time, AV_TIME_BASE_Q);
    return std::llround(std::min((origin + after) / av_q2d(unit), 1e18));
  }
  std::int64_t shift(AVRational unit) const {
    return context_.options.start > 0 ? time_at(context_.options.start, unit) : 0;
  }
  bool is_early(std::int64_t time, AVRational unit) const {
    return context_.options.start > 0 && time < shift(unit);
  }
  bool is_late(std::int64_t time, AVRational unit) const {
    return context_.options.end && time >= time_at(*context_.options.end, unit);
  }

  /// Well before the start, since some containers land past the key frame, and a subtitle may be showing.
  void seek() {
    constexpr double kLead = 15;
    if (context_.options.start <= kLead) return;
    const std::int64_t time = time_at(context_.options.start - kLead, AV_TIME_BASE_Q);
    avformat_seek_file(container_.get(), -1, INT64_MIN, time, time,
                       0);  // If it fails, reading gets there too.
  }

  std::optional<Frame> next_frame(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      FramePtr decoded = owned(av_frame_alloc());
      const int status = avcodec_receive_frame(decoder_.get(), decoded.get());
      if (status == AVERROR_EOF) break;
      if (status == AVERROR(EAGAIN)) {
        const Packet packet = next_video_packet();
        tolerate_damage(avcodec_send_packet(decoder_.get(), packet.get()));
      } else if (tolerate_damage(status)) {
        const auto [time, duration] = timing_of(*decoded);
        if (is_late(time, video_->time_base)) break;
        if (is_early(time, video_->time_base)) continue;
        Frame frame = frame_of(std::move(decoded));
        frame.time = time - shift(video_->time_base);
        frame.duration = duration;
        frame.companions = std::exchange(companions_, std::make_shared<Companions>());
        return frame;
      }
    }
    if (!stop.stop_requested()) read_last_companions();
    return std::nullopt;
  }

  /// Recordings often have a few bad packets, and a long run should not be lost to them.
  bool tolerate_damage(int status) {
    if (status == AVERROR(ENOMEM) || status == AVERROR_PATCHWELCOME || status == AVERROR(ENOSYS))
      check(status);
    if (status < 0) note_damage();
    return status >= 0;
  }

  void note_damage() { context_.notes.add("the input is damaged, so some frames may be missing or flawed"); }

  /// Null at the end.
  Packet next_video_packet() {
    while (!is_at_end_) {
      Packet packet = owned(av_packet_alloc());
      const int status = av_read_frame(container_.get(), packet.get());
      if (status < 0) {
        if (status != AVERROR_EOF && status != AVERROR_INVALIDDATA) check(status);
        reach_end();
      } else if (packet->stream_index < stream_count_) {
        const AVRational unit = container_->streams[packet->stream_index]->time_base;
        if (packet->pts != AV_NOPTS_VALUE)
          reached_ = std::max(reached_, av_rescale_q(packet->pts + packet->duration, unit, AV_TIME_BASE_Q));
        if ((packet->flags & AV_PKT_FLAG_CORRUPT) != 0) note_damage();
        if (packet->stream_index == video_->index) return packet;
        keep_companion(std::move(packet), unit);
      }
    }
    return nullptr;
  }

  void reach_end() {
    constexpr double kSlack = 0.5;  // In seconds.
    is_at_end_ = true;
    const bool is_stated =
        container_->duration > 0 && container_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
    const double length = seconds(container_->duration, AV_TIME_BASE_Q);
    if (is_stated && reached_ > 0 && seconds(reached_, AV_TIME_BASE_Q) < length - kSlack)
      context_.notes.add(fmt::format("the input is cut off: it ends after {:.1f} of its {:.1f} seconds",
                                     seconds(reached_, AV_TIME_BASE_Q), length));
  }

  void keep_companion(Packet packet, AVRational unit) {
    if (packet->pts == AV_NOPTS_VALUE) packet->pts = packet->dts;
    if (packet->pts != AV_NOPTS_VALUE) {
      const bool is_subtitle =
          container_->streams[packet->stream_index]->codecpar->codec_type == AVMEDIA_TYPE_SUBTITLE;
      std::int64_t end = packet->pts + packet->duration;
      if (is_subtitle && is_early(packet->pts, unit) && end > shift(unit))
        packet->dts = packet->pts = shift(unit);
      if (is_early(packet->pts, unit) || is_late(packet->pts, unit)) return;
      if (is_subtitle && is_late(end, unit)) end = time_at(*context_.options.end, unit);
      packet->duration = end - packet->pts;
      packet->pts -= shift(unit);
      if (packet->dts != AV_NOPTS_VALUE) packet->dts -= shift(unit);
    }
    companions_->packets.push_back(std::move(packet));
  }

  /// A file may hold the audio of a time range well after its frames.
  void read_last_companions() {
    constexpr double kLag = 10;
    const std::int64_t far = time_at(context_.options.end.value_or(0) + kLag, AV_TIME_BASE_Q);
    while (reached_ < far && stream_count_ > 1 && next_video_packet()) {
    }
  }

  /// Times that are missing or run backwards follow on from the frame before.
  std::pair<std::int64_t, std::int64_t> timing_of(const AVFrame& frame) {
    const Ratio rate = info_.frame_rate;
    const std::int64_t usual =
        std::max<std::int64_t>(av_rescale_q(1, {rate.denominator, rate.numerator}, video_->time_base), 1);
    std::int64_t time = frame.best_effort_timestamp;
    if (time != AV_NOPTS_VALUE) time += jump_;
    if (time == AV_NOPTS_VALUE) {
      time = last_time_ ? *last_time_ + usual : 0;
    } else if (last_time_ && time <= *last_time_) {
      const bool restarts = seconds(*last_time_ - time, video_->time_base) > 1;
      if (restarts) jump_ += *last_time_ + usual - time;
      time = *last_time_ + (restarts ? usual : 1);
    }
    last_time_ = time;
    return {time, duration_of(frame) > 0 ? duration_of(frame) : usual};
  }

  Frame frame_of(FramePtr decoded) {
    if (decoded->decode_error_flags != 0) note_damage();
    if (!first_) first_ = owned(av_frame_clone(decoded.get()));
    const auto stored = static_cast<AVPixelFormat>(decoded->format);
    const AVPixelFormat usable = nearest_texture_format(stored);
    if (usable != stored || decoded->linesize[0] < 0) decoded = repacker_.repack(*decoded, usable);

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
    for (std::size_t i = 0; i < texture.planes.size(); ++i)
      texture.planes[i] = {decoded->data[i], static_cast<std::size_t>(decoded->linesize[i])};
    orient(texture, *video_);
    return {texture, std::move(decoded)};
  }

  std::string name_;
  Context context_;
  std::unique_ptr<AVFormatContext, CloseInput> container_;
  AVStream* video_ = nullptr;
  int stream_count_ = 0;  ///< Streams that turn up later are passed over.
  CodecContext decoder_;
  Repacker repacker_;
  StreamInfo info_;
  FramePtr first_;
  std::optional<Matrix> matrix_;
  std::shared_ptr<Companions> companions_ = std::make_shared<Companions>();
  std::optional<std::int64_t> last_time_;
  std::int64_t jump_ =
      0;  ///< What has been added to times since they started again, as in joined recordings.
  std::int64_t reached_ = 0;  ///< The end of the latest packet, in microseconds.
  bool is_at_end_ = false;
};

}  // namespace

std::unique_ptr<Source> open_source(const std::filesystem::path& input, const Context& context) {
  return std::make_unique<FfmpegSource>(input, context);
}

}  // namespace impasto::video::ffmpeg
