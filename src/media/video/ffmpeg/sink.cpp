#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/encoder.h"
#include "media/video/ffmpeg/gif.h"
#include "media/video/ffmpeg/hdr.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "media/video/ffmpeg/side_streams.h"
#include "media/video/ffmpeg/tags.h"
#include "platform/files.h"

namespace impasto::video::ffmpeg {
namespace {

const AVOutputFormat& container_for(const std::filesystem::path& path) {
  const AVOutputFormat* format =
      av_guess_format(nullptr, ("video" + path.extension().string()).c_str(), nullptr);
  if (format == nullptr || format->video_codec == AV_CODEC_ID_NONE ||
      format->video_codec == AV_CODEC_ID_PNG || (format->flags & AVFMT_NOFILE) != 0)
    fail("a video's name must end in .mp4, .mkv, .mov, .webm, .y4m or the like");
  return *format;
}

/// Lets a muxer write to a file that has no name yet.
std::unique_ptr<AVIOContext, Free> writer_for(const AtomicFile& file) {
  constexpr int kBufferBytes = 1 << 18;
  const auto write = [](void* stream, auto* bytes, int count) {
    const std::size_t written = std::fwrite(bytes, 1, count, static_cast<std::FILE*>(stream));
    return std::cmp_equal(written, count) ? count : AVERROR(errno);
  };
  const auto seek = [](void* stream, std::int64_t offset, int from) -> std::int64_t {
    if (from == AVSEEK_SIZE) return AVERROR(ENOSYS);
    const std::int64_t position = impasto::seek(static_cast<std::FILE*>(stream), offset, from);
    return position >= 0 ? position : AVERROR(errno);
  };
  auto* buffer = static_cast<unsigned char*>(allocated(av_mallocz(kBufferBytes)));
  return owned(avio_alloc_context(buffer, kBufferBytes, 1, file.stream(), nullptr, write, seek));
}

/// Copies what tells a player how to show the frames.
void copy_display_data(const AVStream& from, AVStream& to, bool keeps_rotation) {
  for (const AVPacketSideData& data : side_data_of(from)) {
    if ((data.type == AV_PKT_DATA_DISPLAYMATRIX && keeps_rotation) ||
        is_any_of(data.type, {AV_PKT_DATA_SPHERICAL, AV_PKT_DATA_STEREO3D, AV_PKT_DATA_ICC_PROFILE}))
      add_side_data(to, data.type, {data.data, data.size});
  }
}

class FfmpegSink final : public Sink {
 public:
  FfmpegSink(const std::filesystem::path& path, const Texture& result, const StreamInfo& stream,
             const Original* original, const Context& context)
      : name_(path.string()),
        context_(context),
        unit_{stream.time_unit.numerator, stream.time_unit.denominator},
        colours_(stream.colorimetry),
        file_(path) {
    named([&] {
      muxer_ = make_muxer(container_for(path));
      writer_ = writer_for(file_);
      muxer_->pb = writer_.get();
      add_video(result, stream, original);
      others_.emplace(original, *muxer_, context.notes);
      write_header(original, stream.loop_count);
    });
  }

  Frame blank_frame() const override {
    constexpr std::size_t kVectorBytes = 64;
    return context_.pool.take(encoder_.frame, kVectorBytes);
  }

  void write(const Frame& frame) override {
    named([&] {
      if (frame.companions) others_->write(*frame.companions);
      FramePtr picture = picture_of(frame);
      if (encoder_.codec->codec_id == AV_CODEC_ID_GIF && encoder_.codec->pix_fmt == AV_PIX_FMT_PAL8)
        return encode_gif(*picture);
      if (picture->format != encoder_.codec->pix_fmt)
        picture = repacker_.repack(*picture, encoder_.codec->pix_fmt);
      encode_picture(picture.get());
    });
  }

  std::filesystem::path finish(const std::shared_ptr<Companions>& last, Ending ending) override {
    named([&] {
      encode_picture(nullptr);
      if (last) others_->write(*last);
      others_->finish();
      check(av_write_trailer(muxer_.get()));
    });
    if (ending == Ending::Partial) return file_.commit_as_partial();
    file_.commit();
    return name_;
  }

 private:
  template <class Action>
  void named(const Action& action) const {
    try {
      action();
      if (writer_) check(writer_->error);
    } catch (const Error& error) {
      const bool is_disk = writer_ && writer_->error < 0;
      fail("cannot write {}: {}", name_, is_disk ? std::strerror(AVUNERROR(writer_->error)) : error.what());
    }
  }

  void add_video(Texture result, StreamInfo stream, const Original* original) {
    const AVOutputFormat& format = *muxer_->oformat;
    if (!is_quicktime(format) && (result.quarter_turns != 0 || result.bottom_up)) {
      context_.notes.add(
          fmt::format("turned the frames upright, since a {} file may not keep a rotation", format.name));
      turn_upright(result, stream);
    }
    encoder_ = open_encoder(format, result, stream, original, context_);
    video_ = allocated(avformat_new_stream(muxer_.get(), nullptr));
    check(avcodec_parameters_from_context(video_->codecpar, encoder_.codec.get()));
    video_->time_base = encoder_.codec->time_base;
    video_->avg_frame_rate = encoder_.codec->framerate;
    video_->sample_aspect_ratio = encoder_.codec->sample_aspect_ratio;
    // Apple's players open HEVC only under this tag.
    if (is_quicktime(format) && video_->codecpar->codec_id == AV_CODEC_ID_HEVC)
      video_->codecpar->codec_tag = MKTAG('h', 'v', 'c', '1');
    add_hdr_side_data(*video_, colours_);
    if (original != nullptr) copy_display_data(original->video(), *video_, is_quicktime(format));
  }

  void write_header(const Original* original, int loop_count) {
    Dictionary options;
    if (original != nullptr) copy_tags(*original, *muxer_, *video_, options, context_);
    if (is_named(*muxer_->oformat, {"gif"})) options.set("loop", std::to_string(loop_count));
    check(avformat_write_header(muxer_.get(), options.address()));
    // The muxer has noted this time, and would state it again among the free-form keys.
    if (is_quicktime(*muxer_->oformat)) av_dict_set(&muxer_->metadata, "creation_time", nullptr, 0);
    others_->write_covers();
  }

  /// It shares the frame's memory, for as long as the encoder needs that.
  FramePtr picture_of(const Frame& frame) {
    const AVCodecContext& codec = *encoder_.codec;
    FramePtr picture = view_of(frame.texture, nearest_texture_format(codec.pix_fmt));
    const std::vector<Shape> shapes = frame.texture.format.planes(frame.texture.size);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Plane& plane = frame.texture.planes[i];
      const auto release = [](void* owner, std::uint8_t* /*data*/) {
        delete static_cast<std::shared_ptr<void>*>(owner);
      };
      picture->buf[i] = allocated(av_buffer_create(picture->data[i], plane.pitch * shapes[i][0], release,
                                                   new std::shared_ptr(frame.memory), 0));
    }
    picture->color_range = codec.color_range;
    picture->colorspace = codec.colorspace;
    picture->color_primaries = codec.color_primaries;
    picture->color_trc = codec.color_trc;
    picture->chroma_location = codec.chroma_sample_location;
    picture->sample_aspect_ratio = codec.sample_aspect_ratio;
    picture->quality = codec.global_quality;
    add_hdr_side_data(*picture, colours_);
    if (codec.field_order != AV_FIELD_PROGRESSIVE)
      mark_interlaced(*picture, codec.field_order == AV_FIELD_TT);
    last_time_ = picture->pts = std::max(av_rescale_q(frame.time, unit_, codec.time_base), last_time_ + 1);
    durations_[picture->pts] =
        std::max<std::int64_t>(av_rescale_q(frame.duration, unit_, codec.time_base), 1);
    return picture;
  }

  void encode_picture(const AVFrame* picture) {
    encode(*encoder_.codec, picture, [&](AVPacket& packet) { write_packet(packet); });
  }

  void encode_gif(const AVFrame& rgba) {
    const IndexedFrame indexed = to_indexed(rgba, thread_count(context_.options));
    if (!indexed.is_exact) context_.notes.add("dithered the frames to the 256 colours that a GIF holds");
    // The muxer takes each delay from the time of the next frame, which the last one lacks.
    constexpr std::int64_t kLongestDelay = 65535;
    av_opt_set_int(muxer_.get(), "final_delay", std::min(durations_[rgba.pts], kLongestDelay),
                   AV_OPT_SEARCH_CHILDREN);
    encode(*encoder_.codec, indexed.frame.get(), [&](AVPacket& packet) {
      set_gif_transparency(packet, indexed.transparent_index);
      write_packet(packet);
    });
  }

  /// Encoders do not pass durations on, and a container needs that of the last frame.
  void write_packet(AVPacket& packet) {
    if (const auto duration = durations_.extract(packet.pts)) packet.duration = duration.mapped();
    av_packet_rescale_ts(&packet, encoder_.codec->time_base, video_->time_base);
    packet.stream_index = video_->index;
    check(av_interleaved_write_frame(muxer_.get(), &packet));
  }

  std::string name_;
  Context context_;
  AVRational unit_;
  Colorimetry colours_;
  AtomicFile file_;
  std::unique_ptr<AVIOContext, Free> writer_;
  Muxer muxer_;
  Encoder encoder_;
  AVStream* video_ = nullptr;
  std::optional<SideStreams> others_;
  Repacker repacker_;
  std::int64_t last_time_ = INT64_MIN;
  std::map<std::int64_t, std::int64_t> durations_;  ///< By time, of the frames in the encoder.
};

}  // namespace

std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Texture& result,
                                const StreamInfo& stream, const Source& source, const Context& context) {
  return std::make_unique<FfmpegSink>(output, result, stream, dynamic_cast<const Original*>(&source),
                                      context);
}

}  // namespace impasto::video::ffmpeg
