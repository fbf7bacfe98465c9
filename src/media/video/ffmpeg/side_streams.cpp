#include "media/video/ffmpeg/side_streams.h"

#include <algorithm>
#include <cstring>

#include "media/video/ffmpeg/tags.h"

namespace impasto::video::ffmpeg {
namespace {

AVStream& add_stream_copy(AVFormatContext& output, const AVStream& stream) {
  AVStream& copy = *allocated(avformat_new_stream(&output, nullptr));
  check(avcodec_parameters_copy(copy.codecpar, stream.codecpar));
  copy.codecpar->codec_tag = 0;  // Codec tags are specific to a container.
  copy.time_base = stream.time_base;
  copy.avg_frame_rate = stream.avg_frame_rate;
  copy.sample_aspect_ratio =
      stream.sample_aspect_ratio.num > 0 ? stream.sample_aspect_ratio : stream.codecpar->sample_aspect_ratio;
  // Before FFmpeg 6.1, side data is not part of the codec parameters.
  if (side_data_of(copy).empty()) {
    for (const AVPacketSideData& data : side_data_of(stream))
      add_side_data(copy, data.type, {data.data, data.size});
  }
  // MP4 needs a channel layout for PCM, which Matroska and AVI leave unspecified.
  AVChannelLayout& layout = copy.codecpar->ch_layout;
  if (layout.order == AV_CHANNEL_ORDER_UNSPEC && layout.nb_channels > 0 && is_named(*output.oformat, {"mp4"}))
    av_channel_layout_default(&layout, layout.nb_channels);
  copy_stream_metadata(stream, copy);
  return copy;
}

/// Tests whether a muxer accepts `stream` by muxing a trial file in memory, since its codec list is often
/// incomplete.
bool passes_trial_mux(const AVOutputFormat& format, const AVStream& stream) {
  const Muxer trial = make_muxer(format);
  const AVCodecParameters& codec = *add_stream_copy(*trial, stream).codecpar;
  // The MP4 muxer describes a track only in the trailer, and only if it has samples. A PCM sample is easy to
  // make.
  const int sample_bytes = av_get_exact_bits_per_sample(codec.codec_id) / 8 * codec.ch_layout.nb_channels;
  const Packet sample = owned(av_packet_alloc());
  check(av_new_packet(sample.get(), sample_bytes));
  std::memset(sample->data, 0, sample_bytes);
  sample->pts = sample->dts = 0;
  check(avio_open_dyn_buf(&trial->pb));
  bool is_accepted = avformat_write_header(trial.get(), nullptr) >= 0;
  if (is_accepted && sample_bytes > 0 && is_quicktime(format))
    is_accepted = av_write_frame(trial.get(), sample.get()) >= 0 && av_write_trailer(trial.get()) >= 0;
  std::uint8_t* written = nullptr;
  avio_close_dyn_buf(trial->pb, &written);
  av_free(written);
  trial->pb = nullptr;
  return is_accepted;
}

bool can_stream_copy(const AVOutputFormat& format, const AVStream& stream) {
  const AVMediaType type = stream.codecpar->codec_type;
  const AVCodecID codec = stream.codecpar->codec_id;
  if (type == AVMEDIA_TYPE_ATTACHMENT) return is_named(format, {"matroska"});
  if (!is_any_of(type, {AVMEDIA_TYPE_VIDEO, AVMEDIA_TYPE_AUDIO, AVMEDIA_TYPE_SUBTITLE})) return false;
  // This muxer would accept any codec, as private data that no player decodes.
  if (is_named(format, {"mpegts"})) {
    return is_any_of(codec, {AV_CODEC_ID_AAC, AV_CODEC_ID_AC3, AV_CODEC_ID_EAC3, AV_CODEC_ID_MP2,
                             AV_CODEC_ID_MP3, AV_CODEC_ID_OPUS, AV_CODEC_ID_DTS, AV_CODEC_ID_DVB_SUBTITLE,
                             AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_MPEG2VIDEO});
  }
  if (type == AVMEDIA_TYPE_VIDEO && !is_quicktime(format) && !is_named(format, {"matroska", "webm", "nut"}))
    return false;
  if (type == AVMEDIA_TYPE_SUBTITLE && avformat_query_codec(&format, codec, FF_COMPLIANCE_NORMAL) == 0)
    return false;
  return passes_trial_mux(format, stream);
}

/// Adds cover art as an attachment, which is how Matroska stores it.
void attach_cover(AVFormatContext& output, const AVStream& cover) {
  AVStream& file = *allocated(avformat_new_stream(&output, nullptr));
  const AVPacket& picture = cover.attached_pic;
  const AVCodecID codec = cover.codecpar->codec_id;
  file.codecpar->codec_type = AVMEDIA_TYPE_ATTACHMENT;
  file.codecpar->codec_id = codec;
  file.codecpar->extradata =
      static_cast<std::uint8_t*>(allocated(av_mallocz(picture.size + AV_INPUT_BUFFER_PADDING_SIZE)));
  file.codecpar->extradata_size = picture.size;
  std::memcpy(file.codecpar->extradata, picture.data, picture.size);
  check(av_dict_copy(&file.metadata, cover.metadata, 0));
  const std::string name =
      fmt::format("cover.{}", codec == AV_CODEC_ID_MJPEG ? "jpg" : avcodec_get_name(codec));
  check(av_dict_set(&file.metadata, "filename", name.c_str(), AV_DICT_DONT_OVERWRITE));
}

/// Returns whether `stream` is a QuickTime timecode track whose value the video stream has as a tag.
bool is_timecode_track(const AVStream& stream, const AVStream& video) {
  return stream.codecpar->codec_tag == MKTAG('t', 'm', 'c', 'd') &&
         av_dict_get(video.metadata, "timecode", nullptr, 0) != nullptr;
}

std::unique_ptr<Transcoder> try_make_transcoder(const AVStream& stream, const AVOutputFormat& format) {
  try {
    if (stream.codecpar->codec_type == AVMEDIA_TYPE_AUDIO) return make_audio_transcoder(stream, format);
    if (stream.codecpar->codec_type == AVMEDIA_TYPE_SUBTITLE) return make_subtitle_transcoder(stream, format);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the stream is dropped, with a note
  }
  return nullptr;
}

}  // namespace

std::string describe_stream(const AVStream& stream) {
  const char* kind =
      is_attached_pic(stream) ? "cover" : av_get_media_type_string(stream.codecpar->codec_type);
  const AVDictionaryEntry* language = av_dict_get(stream.metadata, "language", nullptr, 0);
  const bool has_language = language != nullptr && std::string_view(language->value) != "und";
  return fmt::format("the {} in stream {} ({}{}{})", kind != nullptr ? kind : "data", stream.index,
                     avcodec_get_name(stream.codecpar->codec_id), has_language ? ", " : "",
                     has_language ? language->value : "");
}

SideStreams::SideStreams(const ContainerSource* input, AVFormatContext& output, Notes& notes)
    : output_(output) {
  if (input == nullptr) return;
  const bool keeps_timecode =
      is_quicktime(*output.oformat) || is_named(*output.oformat, {"matroska", "webm"});
  std::vector<const AVStream*> streams(input->container().streams,
                                       input->container().streams + input->container().nb_streams);
  // Covers go last, because the Matroska muxer numbers its tracks as if no attachment preceded them.
  std::ranges::stable_partition(streams, [](const AVStream* stream) { return !is_attached_pic(*stream); });
  for (const AVStream* stream : streams) {
    if (stream != &input->video() && !is_chapter_track(*stream) &&
        !(keeps_timecode && is_timecode_track(*stream, input->video())))
      add(*stream, notes);
  }
}

void SideStreams::add(const AVStream& stream, Notes& notes) {
  const AVOutputFormat& format = *output_.oformat;
  StreamMapping mapping{stream.time_base};
  if (is_attached_pic(stream)) {
    if (add_cover(stream)) return;
  } else if (can_stream_copy(format, stream)) {
    mapping.stream = &add_stream_copy(output_, stream);
  } else if (mapping.transcoder = try_make_transcoder(stream, format); mapping.transcoder) {
    const AVCodecContext& encoder = mapping.transcoder->encoder();
    mapping.stream = allocated(avformat_new_stream(&output_, nullptr));
    check(avcodec_parameters_from_context(mapping.stream->codecpar, &encoder));
    mapping.stream->time_base = encoder.time_base;
    copy_stream_metadata(stream, *mapping.stream);
    notes.add(fmt::format("converted {} to {}, for the {} file", describe_stream(stream),
                          avcodec_get_name(encoder.codec_id), format.name));
  }
  if (mapping.stream != nullptr) {
    mappings_[stream.index] = std::move(mapping);
  } else {
    notes.add(fmt::format("dropped {}, which cannot be carried into the {} file", describe_stream(stream),
                          format.name));
  }
}

bool SideStreams::add_cover(const AVStream& stream) {
  const AVCodecID codec = stream.codecpar->codec_id;
  if (stream.attached_pic.size <= 0) return false;
  const bool is_common = is_any_of(codec, {AV_CODEC_ID_MJPEG, AV_CODEC_ID_PNG, AV_CODEC_ID_BMP});
  const bool has_mime_type = is_common || av_dict_get(stream.metadata, "mimetype", nullptr, 0) != nullptr;
  if (has_mime_type && is_named(*output_.oformat, {"matroska"})) {
    attach_cover(output_, stream);
    return true;
  }
  if (!is_common || !is_named(*output_.oformat, {"mp4", "ipod"})) return false;
  AVPacket& picture = *covers_.emplace_back(owned(av_packet_clone(&stream.attached_pic)));
  picture.stream_index = add_stream_copy(output_, stream).index;
  picture.pts = picture.dts = 0;
  return true;
}

void SideStreams::write_covers() {
  for (const Packet& cover : covers_) check(av_interleaved_write_frame(&output_, cover.get()));
}

PacketSink SideStreams::sink_for(StreamMapping& mapping) {
  return [this, &mapping](AVPacket& packet, AVRational time_base) {
    // Matroska stores no DTS, and its demuxer cannot derive one for the first reordered frames.
    if (packet.dts == AV_NOPTS_VALUE && packet.pts != AV_NOPTS_VALUE) {
      packet.dts =
          mapping.last_dts != INT64_MIN
              ? av_rescale_q(mapping.last_dts, mapping.stream->time_base, time_base) + packet.duration
              : packet.pts - mapping.stream->codecpar->video_delay * packet.duration;
    }
    av_packet_rescale_ts(&packet, time_base, mapping.stream->time_base);
    // Muxers reject the non-monotonic DTS that corrupt recordings have.
    const bool allows_equal_dts = (output_.oformat->flags & AVFMT_TS_NONSTRICT) != 0;
    if (packet.dts != AV_NOPTS_VALUE) {
      mapping.last_dts = packet.dts = std::max(packet.dts, mapping.last_dts + (allows_equal_dts ? 0 : 1));
      packet.pts = std::max(packet.pts, packet.dts);
    }
    packet.stream_index = mapping.stream->index;
    packet.pos = -1;
    check(av_interleaved_write_frame(&output_, &packet));
  };
}

void SideStreams::write(const SidePackets& side_packets) {
  for (const std::shared_ptr<AVPacket>& packet : side_packets) {
    const auto found = mappings_.find(packet->stream_index);
    if (found == mappings_.end()) continue;
    StreamMapping& mapping = found->second;
    const bool is_preroll = (packet->flags & AV_PKT_FLAG_DISCARD) != 0;
    packet->flags &= ~AV_PKT_FLAG_DISCARD;
    // Only an edit list can hide preroll. Other containers would play it, which would delay every other
    // stream.
    if (is_preroll && !is_quicktime(*output_.oformat)) {
      mapping.awaits_keyframe = mapping.stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO;
      continue;
    }
    if (mapping.awaits_keyframe && (packet->flags & AV_PKT_FLAG_KEY) == 0) continue;
    mapping.awaits_keyframe = false;
    mapping.transcoder ? mapping.transcoder->transcode(packet.get(), sink_for(mapping))
                       : sink_for(mapping)(*packet, mapping.time_base);
  }
}

void SideStreams::finish() {
  for (auto& [index, mapping] : mappings_) {
    if (mapping.transcoder) mapping.transcoder->transcode(nullptr, sink_for(mapping));
  }
}

}  // namespace impasto::video::ffmpeg
