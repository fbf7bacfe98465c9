// A `Sink` that encodes frames with libavcodec and muxes them, with the side streams, using libavformat.
#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "base/text.h"
#include "media/video/ffmpeg/containers.h"
#include "media/video/ffmpeg/demuxer.h"
#include "media/video/ffmpeg/encoder.h"
#include "media/video/ffmpeg/gif.h"
#include "media/video/ffmpeg/hardware.h"
#include "media/video/ffmpeg/hdr.h"
#include "media/video/ffmpeg/journal_packets.h"
#include "media/video/ffmpeg/pixel_formats.h"
#include "media/video/ffmpeg/side_streams.h"
#include "media/video/ffmpeg/tags.h"
#include "platform/files.h"

namespace impasto::video::ffmpeg {
namespace {

const AVOutputFormat& container_for(const std::filesystem::path& path) {
  const AVOutputFormat* format =
      av_guess_format(nullptr, ("video" + utf8(path.extension())).c_str(), nullptr);
  if (format == nullptr || format->video_codec == AV_CODEC_ID_NONE ||
      format->video_codec == AV_CODEC_ID_PNG || (format->flags & AVFMT_NOFILE) != 0)
    fail("a video's name must end in .mp4, .mkv, .mov, .webm, .y4m or the like");
  return *format;
}

/// Creates a custom `AVIOContext`, so that a muxer can write to a file that has no name yet.
std::unique_ptr<AVIOContext, Deleter> make_io_context(const AtomicFile& file) {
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

/// Copies the side data that tells a player how to display the frames.
void copy_display_data(const AVStream& from, AVStream& to, bool keeps_rotation) {
  for (const AVPacketSideData& data : side_data_of(from)) {
    if ((data.type == AV_PKT_DATA_DISPLAYMATRIX && keeps_rotation) ||
        is_any_of(data.type, {AV_PKT_DATA_SPHERICAL, AV_PKT_DATA_STEREO3D, AV_PKT_DATA_ICC_PROFILE}))
      add_side_data(to, data.type, {data.data, data.size});
  }
}

/// Returns an `AVFrame` that keeps the memory of a frame on the host for as long as an encoder needs it.
FramePtr shared_view_of(const Frame& frame, AVPixelFormat format) {
  FramePtr picture = view_of(frame.texture, format);
  const std::vector<Shape> shapes = frame.texture.format.planes(frame.texture.size);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const auto release = [](void* owner, std::uint8_t* /*data*/) {
      delete static_cast<std::shared_ptr<void>*>(owner);
    };
    picture->buf[i] =
        allocated(av_buffer_create(picture->data[i], frame.texture.planes[i].pitch * shapes[i][0], release,
                                   new std::shared_ptr(frame.memory), 0));
  }
  return picture;
}

class FfmpegSink final : public Sink {
 public:
  FfmpegSink(const std::filesystem::path& path, const Texture& result, const StreamInfo& stream,
             const ContainerSource* input, const Context& context)
      : name_(utf8(path)),
        context_(context),
        time_base_{stream.time_base.numerator, stream.time_base.denominator},
        colours_(stream.colorimetry),
        file_(path) {
    if (input != nullptr) input_name_ = input->name();
    with_error_context([&] {
      muxer_ = make_muxer(container_for(path));
      io_ = make_io_context(file_);
      muxer_->pb = io_.get();
      add_video(result, stream, input);
      side_streams_.emplace(input, *muxer_, context.notes);
      write_header(input, stream.loop_count);
      // Each GIF encoder would start with a header of its own.
      if (context.journal != nullptr && encoder_.codec->codec_id == AV_CODEC_ID_GIF)
        fail("a GIF cannot be resumed");
    });
    if (context.journal != nullptr)
      context.journal->require("the encoder", stream_signature(*encoder_.codec));
  }

  Frame allocate_frame() const override {
    constexpr std::size_t kSimdAlignment = 64;
    if (encoder_.device_frames) return allocate_device_frame(*encoder_.device_frames, encoder_.frame);
    return context_.pool.allocate(encoder_.frame, kSimdAlignment);
  }

  void write(const Frame& frame) override {
    with_error_context([&] {
      if (context_.journal == nullptr) side_streams_->write(frame.side_packets);
      if (std::exchange(is_drained_, false))
        encoder_.codec = reopen_encoder(*encoder_.codec, colours_, context_.options);
      FramePtr picture = to_av_frame(frame);
      if (encoder_.codec->codec_id == AV_CODEC_ID_GIF && encoder_.codec->pix_fmt == AV_PIX_FMT_PAL8)
        return encode_gif(*picture);
      if (picture->format != encoder_.codec->pix_fmt)
        picture = converter_.convert(*picture, encoder_.codec->pix_fmt);
      encode_picture(picture.get());
    });
  }

  void end_segment() override {
    if (!std::exchange(is_drained_, true)) with_error_context([&] { encode_picture(nullptr); });
  }

  std::filesystem::path finish(const SidePackets& last, Completion completion) override {
    end_segment();
    with_error_context([&] {
      context_.journal != nullptr ? assemble() : side_streams_->write(last);
      side_streams_->finish();
      check(av_write_trailer(muxer_.get()));
    });
    if (completion == Completion::Partial) return file_.commit_as_partial();
    file_.commit();
    return name_;
  }

 private:
  template <class Action>
  void with_error_context(const Action& action) const {
    try {
      action();
      if (io_) check(io_->error);
    } catch (const Error& error) {
      const bool is_io_error = io_ && io_->error < 0;
      fail("cannot write {}: {}", name_, is_io_error ? std::strerror(AVUNERROR(io_->error)) : error.what());
    }
  }

  void add_video(Texture result, StreamInfo stream, const ContainerSource* input) {
    const AVOutputFormat& format = *muxer_->oformat;
    if (!is_quicktime(format) && (result.quarter_turns != 0 || result.bottom_up)) {
      context_.notes.add(
          fmt::format("turned the frames upright, since a {} file may not keep a rotation", format.name));
      bake_rotation(result, stream);
    }
    encoder_ = open_encoder(format, result, stream, input, context_);
    video_ = allocated(avformat_new_stream(muxer_.get(), nullptr));
    check(avcodec_parameters_from_context(video_->codecpar, encoder_.codec.get()));
    video_->time_base = encoder_.codec->time_base;
    video_->avg_frame_rate = encoder_.codec->framerate;
    video_->sample_aspect_ratio = encoder_.codec->sample_aspect_ratio;
    // Apple's players open HEVC only with the codec tag hvc1.
    if (is_quicktime(format) && video_->codecpar->codec_id == AV_CODEC_ID_HEVC)
      video_->codecpar->codec_tag = MKTAG('h', 'v', 'c', '1');
    add_hdr_side_data(*video_, colours_);
    if (input != nullptr) copy_display_data(input->video(), *video_, is_quicktime(format));
  }

  void write_header(const ContainerSource* input, int loop_count) {
    Dictionary options;
    if (input != nullptr) copy_tags(*input, *muxer_, *video_, options, context_);
    if (is_named(*muxer_->oformat, {"gif"})) options.set("loop", std::to_string(loop_count));
    check(avformat_write_header(muxer_.get(), options.address()));
    // The muxer has already read the creation time, and would write it again among the free-form keys.
    if (is_quicktime(*muxer_->oformat)) av_dict_set(&muxer_->metadata, "creation_time", nullptr, 0);
    side_streams_->write_covers();
  }

  /// Wraps `frame` in an `AVFrame` with the encoder's tags and time base.
  FramePtr to_av_frame(const Frame& frame) {
    const AVCodecContext& codec = *encoder_.codec;
    FramePtr picture = encoder_.device_frames
                           ? owned(av_frame_clone(static_cast<AVFrame*>(frame.memory.get())))
                           : shared_view_of(frame, nearest_texture_format(codec.pix_fmt));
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
    last_pts_ = picture->pts = std::max(av_rescale_q(frame.pts, time_base_, codec.time_base), last_pts_ + 1);
    durations_[picture->pts] =
        std::max<std::int64_t>(av_rescale_q(frame.duration, time_base_, codec.time_base), 1);
    return picture;
  }

  void encode_picture(const AVFrame* picture) {
    encode(*encoder_.codec, picture, [&](AVPacket& packet) { write_packet(packet); });
  }

  void encode_gif(const AVFrame& rgba) {
    const IndexedFrame indexed = to_indexed(rgba, thread_count(context_.options));
    if (!indexed.is_exact) context_.notes.add("dithered the frames to the 256 colours that a GIF holds");
    // The muxer derives each delay from the next frame's timestamp, so the last frame's must be set
    // explicitly.
    constexpr std::int64_t kMaxDelay = 65535;
    av_opt_set_int(muxer_.get(), "final_delay", std::min(durations_[rgba.pts], kMaxDelay),
                   AV_OPT_SEARCH_CHILDREN);
    encode(*encoder_.codec, indexed.frame.get(), [&](AVPacket& packet) {
      set_gif_transparency(packet, indexed.transparent_index);
      write_packet(packet);
    });
  }

  /// Restores the packet's duration, which encoders drop and a container needs for the last frame.
  void write_packet(AVPacket& packet) {
    if (const auto duration = durations_.extract(packet.pts)) packet.duration = duration.mapped();
    context_.journal != nullptr ? append_packet(*context_.journal, packet) : mux(packet);
  }

  /// Muxes the journal's packets with the side streams, for which the input is demuxed once more. The audio
  /// is thus never cut.
  void assemble() {
    std::optional<Demuxer> input;
    if (input_name_) input.emplace(*input_name_, context_);
    const auto write_side_packets = [&](double seconds) {
      if (!input) return;
      input->read_side_packets_until(seconds);
      side_streams_->write(input->take_side_packets());
    };
    replay_packets(*context_.journal, [&](AVPacket& packet) {
      write_side_packets(static_cast<double>(packet.dts) * av_q2d(encoder_.codec->time_base));
      mux(packet);
    });
    write_side_packets(INFINITY);
  }

  void mux(AVPacket& packet) {
    av_packet_rescale_ts(&packet, encoder_.codec->time_base, video_->time_base);
    packet.stream_index = video_->index;
    check(av_interleaved_write_frame(muxer_.get(), &packet));
  }

  std::string name_;
  std::optional<std::string> input_name_;
  Context context_;
  AVRational time_base_;
  Colorimetry colours_;
  AtomicFile file_;
  std::unique_ptr<AVIOContext, Deleter> io_;
  Muxer muxer_;
  Encoder encoder_;
  bool is_drained_ = false;
  AVStream* video_ = nullptr;
  std::optional<SideStreams> side_streams_;
  PixelFormatConverter converter_;
  std::int64_t last_pts_ = INT64_MIN;
  /// The durations of the frames inside the encoder, by PTS.
  std::map<std::int64_t, std::int64_t> durations_;
};

}  // namespace

std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Texture& result,
                                const StreamInfo& stream, const Source& source, const Context& context) {
  return std::make_unique<FfmpegSink>(output, result, stream, dynamic_cast<const ContainerSource*>(&source),
                                      context);
}

}  // namespace impasto::video::ffmpeg
