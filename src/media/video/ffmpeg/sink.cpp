#include <cerrno>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/files.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/encoder.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "media/video/ffmpeg/side_streams.h"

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

bool holds_rotation(const AVOutputFormat& format) {
  const std::string_view name = format.name;
  return name == "mp4" || name == "mov" || name == "ipod";
}

/// Lets a muxer write to a file that has no name yet.
std::unique_ptr<AVIOContext, Free> writer_for(const PendingFile& file) {
  constexpr int kBufferBytes = 1 << 18;
  const auto write = [](void* stream, auto* bytes, int count) {
    const std::size_t written = std::fwrite(bytes, 1, count, static_cast<std::FILE*>(stream));
    return std::cmp_equal(written, count) ? count : AVERROR(errno);
  };
  const auto seek = [](void* stream, std::int64_t offset, int from) -> std::int64_t {
    if (from == AVSEEK_SIZE) return AVERROR(ENOSYS);
    return fseeko(static_cast<std::FILE*>(stream), offset, from) == 0
               ? ftello(static_cast<std::FILE*>(stream))
               : AVERROR(errno);
  };
  auto* buffer = static_cast<unsigned char*>(allocated(av_mallocz(kBufferBytes)));
  return owned(avio_alloc_context(buffer, kBufferBytes, 1, file.stream(), nullptr, write, seek));
}

void copy_chapters(const AVFormatContext& from, AVFormatContext& to, const VideoOptions& options) {
  if (from.nb_chapters == 0) return;
  to.chapters = static_cast<AVChapter**>(allocated(av_mallocz(from.nb_chapters * sizeof(void*))));
  for (const AVChapter* chapter : std::span(from.chapters, from.nb_chapters)) {
    const auto time = [&](double seconds) {
      return std::llround(std::min(seconds / av_q2d(chapter->time_base), 1e18));
    };
    const std::int64_t start = std::max<std::int64_t>(chapter->start - time(options.start), 0);
    const std::int64_t end =
        std::min<std::int64_t>(chapter->end, time(options.end.value_or(INFINITY))) - time(options.start);
    if (end <= start) continue;
    AVChapter& copy =
        *(to.chapters[to.nb_chapters++] = static_cast<AVChapter*>(allocated(av_mallocz(sizeof(AVChapter)))));
    copy = {chapter->id, chapter->time_base, start, end, nullptr};
    check(av_dict_copy(&copy.metadata, chapter->metadata, 0));
  }
}

class FfmpegSink final : public Sink {
 public:
  FfmpegSink(const std::filesystem::path& path, const Texture& result, const StreamInfo& stream,
             const Original* original, const Context& context)
      : name_(path.string()),
        context_(context),
        unit_{stream.time_unit.numerator, stream.time_unit.denominator},
        file_(path) {
    named([&] {
      muxer_ = make_muxer(container_for(path));
      writer_ = writer_for(file_);
      muxer_->pb = writer_.get();
      add_video(result, stream, original);
      if (original != nullptr) copy_from(*original);
      others_.emplace(original, *muxer_, context.notes);
      check(avformat_write_header(muxer_.get(), nullptr));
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
      if (picture->format != encoder_.codec->pix_fmt)
        picture = repacker_.repack(*picture, encoder_.codec->pix_fmt);
      encode_picture(picture.get());
    });
  }

  void finish(const std::shared_ptr<Companions>& last) override {
    named([&] {
      encode_picture(nullptr);
      if (last) others_->write(*last);
      others_->finish();
      check(av_write_trailer(muxer_.get()));
    });
    file_.commit();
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
    if (!holds_rotation(format) && (result.quarter_turns != 0 || result.bottom_up)) {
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
    if (holds_rotation(format) && video_->codecpar->codec_id == AV_CODEC_ID_HEVC)
      video_->codecpar->codec_tag = MKTAG('h', 'v', 'c', '1');
  }

  void copy_from(const Original& original) {
    check(av_dict_copy(&muxer_->metadata, original.container().metadata, 0));
    for (const char* stale : {"compatible_brands", "major_brand", "minor_version"})
      av_dict_set(&muxer_->metadata, stale, nullptr, 0);
    copy_chapters(original.container(), *muxer_, context_.options);
    copy_labels(original.video(), *video_);
    std::map<AVPacketSideDataType, std::span<const std::uint8_t>> kept;
    // The brightness of an HDR master may be stated with the frames.
    for (const auto& [in_frame, in_stream] :
         {std::pair(AV_FRAME_DATA_MASTERING_DISPLAY_METADATA, AV_PKT_DATA_MASTERING_DISPLAY_METADATA),
          std::pair(AV_FRAME_DATA_CONTENT_LIGHT_LEVEL, AV_PKT_DATA_CONTENT_LIGHT_LEVEL)}) {
      if (const AVFrameSideData* data = av_frame_get_side_data(&original.first_frame(), in_frame))
        kept[in_stream] = {data->data, data->size};
    }
    for (const AVPacketSideData& data : side_data_of(original.video())) {
      const bool is_rotation = data.type == AV_PKT_DATA_DISPLAYMATRIX && holds_rotation(*muxer_->oformat);
      if (is_rotation || data.type == AV_PKT_DATA_MASTERING_DISPLAY_METADATA ||
          data.type == AV_PKT_DATA_CONTENT_LIGHT_LEVEL || data.type == AV_PKT_DATA_SPHERICAL ||
          data.type == AV_PKT_DATA_STEREO3D || data.type == AV_PKT_DATA_ICC_PROFILE)
        kept[data.type] = {data.data, data.size};
    }
    for (const auto& [type, data] : kept) add_side_data(*video_, type, data);
  }

  /// It shares the frame's memory, for as long as the encoder needs that.
  FramePtr picture_of(const Frame& frame) {
    const AVCodecContext& codec = *encoder_.codec;
    FramePtr picture = owned(av_frame_alloc());
    picture->format = nearest_texture_format(codec.pix_fmt);
    picture->width = codec.width;
    picture->height = codec.height;
    const std::vector<Shape> shapes = frame.texture.format.planes(frame.texture.size);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const Plane& plane = frame.texture.planes[i];
      picture->data[i] = static_cast<std::uint8_t*>(plane.data);
      picture->linesize[i] = static_cast<int>(plane.pitch);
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
    if (codec.field_order != AV_FIELD_PROGRESSIVE)
      mark_interlaced(*picture, codec.field_order == AV_FIELD_TT);
    last_time_ = picture->pts = std::max(av_rescale_q(frame.time, unit_, codec.time_base), last_time_ + 1);
    durations_[picture->pts] =
        std::max<std::int64_t>(av_rescale_q(frame.duration, unit_, codec.time_base), 1);
    return picture;
  }

  /// Encoders do not pass durations on, and a container needs that of the last frame.
  void encode_picture(const AVFrame* picture) {
    encode(*encoder_.codec, picture, [&](AVPacket& packet) {
      if (const auto duration = durations_.extract(packet.pts)) packet.duration = duration.mapped();
      av_packet_rescale_ts(&packet, encoder_.codec->time_base, video_->time_base);
      packet.stream_index = video_->index;
      check(av_interleaved_write_frame(muxer_.get(), &packet));
    });
  }

  std::string name_;
  Context context_;
  AVRational unit_;
  PendingFile file_;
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
