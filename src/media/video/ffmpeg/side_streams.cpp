#include "media/video/ffmpeg/side_streams.h"

#include <algorithm>

#include "base/text.h"

namespace impasto::video::ffmpeg {
namespace {

AVStream& add_copy(AVFormatContext& output, const AVStream& stream) {
  AVStream& copy = *allocated(avformat_new_stream(&output, nullptr));
  check(avcodec_parameters_copy(copy.codecpar, stream.codecpar));
  copy.codecpar->codec_tag = 0;  // Tags belong to a container.
  copy.time_base = stream.time_base;
  copy_labels(stream, copy);
  return copy;
}

/// A muxer's own list is often incomplete, so it is asked to write a header with this stream.
bool can_hold(const AVOutputFormat& format, const AVStream& stream) {
  const AVMediaType type = stream.codecpar->codec_type;
  const AVCodecID codec = stream.codecpar->codec_id;
  const std::string_view name = format.name;
  if (type == AVMEDIA_TYPE_ATTACHMENT) return name == "matroska";
  if (type != AVMEDIA_TYPE_AUDIO && type != AVMEDIA_TYPE_SUBTITLE) return false;
  if (name == "mpegts") {  // It would take anything, as private data that nothing plays.
    return codec == AV_CODEC_ID_AAC || codec == AV_CODEC_ID_AC3 || codec == AV_CODEC_ID_EAC3 ||
           codec == AV_CODEC_ID_MP2 || codec == AV_CODEC_ID_MP3 || codec == AV_CODEC_ID_OPUS ||
           codec == AV_CODEC_ID_DTS || codec == AV_CODEC_ID_DVB_SUBTITLE;
  }
  if (type == AVMEDIA_TYPE_SUBTITLE && avformat_query_codec(&format, codec, FF_COMPLIANCE_NORMAL) == 0)
    return false;
  const Muxer trial = make_muxer(format);
  add_copy(*trial, stream);
  check(avio_open_dyn_buf(&trial->pb));
  const bool is_taken = avformat_write_header(trial.get(), nullptr) >= 0;
  std::uint8_t* header = nullptr;
  avio_close_dyn_buf(trial->pb, &header);
  av_free(header);
  trial->pb = nullptr;
  return is_taken;
}

std::unique_ptr<StreamConverter> try_converter(const AVStream& stream, const AVOutputFormat& format) {
  try {
    if (stream.codecpar->codec_type == AVMEDIA_TYPE_AUDIO) return make_audio_converter(stream, format);
    if (stream.codecpar->codec_type == AVMEDIA_TYPE_SUBTITLE) return make_subtitle_converter(stream, format);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the stream is dropped, with a note
  }
  return nullptr;
}

}  // namespace

std::string describe_stream(const AVStream& stream) {
  const char* kind = av_get_media_type_string(stream.codecpar->codec_type);
  const AVDictionaryEntry* language = av_dict_get(stream.metadata, "language", nullptr, 0);
  const bool is_named = language != nullptr && std::string_view(language->value) != "und";
  return fmt::format("the {} in stream {} ({}{}{})", kind != nullptr ? kind : "data", stream.index,
                     avcodec_get_name(stream.codecpar->codec_id), is_named ? ", " : "",
                     is_named ? language->value : "");
}

void copy_labels(const AVStream& from, AVStream& to) {
  to.disposition = from.disposition;
  for (const AVDictionaryEntry* entry = nullptr;
       (entry = av_dict_get(from.metadata, "", entry, AV_DICT_IGNORE_SUFFIX)) != nullptr;) {
    const std::string key = lower_case(entry->key);
    const auto starts = [&](std::string_view start) { return key.starts_with(start); };
    if (std::ranges::none_of(
            std::array{"alpha_mode", "bps", "duration", "encoder", "number_of_", "rotate", "_statistics"},
            starts))
      check(av_dict_set(&to.metadata, entry->key, entry->value, 0));
  }
}

SideStreams::SideStreams(const Original* original, AVFormatContext& output, Notes& notes) : output_(output) {
  if (original == nullptr) return;
  const AVOutputFormat& format = *output.oformat;
  for (const AVStream* stream : std::span(original->container().streams, original->container().nb_streams)) {
    if (stream == &original->video() || holds_chapters(*stream)) continue;
    Route route{stream->time_base};
    if (can_hold(format, *stream)) {
      route.stream = &add_copy(output, *stream);
    } else if (route.converter = try_converter(*stream, format); route.converter) {
      const AVCodecContext& encoder = route.converter->encoder();
      route.stream = allocated(avformat_new_stream(&output, nullptr));
      check(avcodec_parameters_from_context(route.stream->codecpar, &encoder));
      route.stream->time_base = encoder.time_base;
      copy_labels(*stream, *route.stream);
      notes.add(fmt::format("converted {} to {}, for the {} file", describe_stream(*stream),
                            avcodec_get_name(encoder.codec_id), format.name));
    } else {
      notes.add(fmt::format("dropped {}, which cannot be carried into the {} file", describe_stream(*stream),
                            format.name));
      continue;
    }
    routes_[stream->index] = std::move(route);
  }
}

PacketSink SideStreams::sink_for(Route& route) {
  return [this, &route](AVPacket& packet, AVRational unit) {
    av_packet_rescale_ts(&packet, unit, route.stream->time_base);
    // A muxer refuses times that stand still or run backwards, as those of damaged recordings do.
    const bool may_stand_still = (output_.oformat->flags & AVFMT_TS_NONSTRICT) != 0;
    if (packet.dts != AV_NOPTS_VALUE) {
      route.last_time = packet.dts = std::max(packet.dts, route.last_time + (may_stand_still ? 0 : 1));
      packet.pts = std::max(packet.pts, packet.dts);
    }
    packet.stream_index = route.stream->index;
    packet.pos = -1;
    check(av_interleaved_write_frame(&output_, &packet));
  };
}

void SideStreams::write(const Companions& companions) {
  for (const Packet& packet : companions.packets) {
    const auto found = routes_.find(packet->stream_index);
    if (found == routes_.end()) continue;
    Route& route = found->second;
    route.converter ? route.converter->convert(packet.get(), sink_for(route))
                    : sink_for(route)(*packet, route.unit);
  }
}

void SideStreams::finish() {
  for (auto& [index, route] : routes_) {
    if (route.converter) route.converter->convert(nullptr, sink_for(route));
  }
}

}  // namespace impasto::video::ffmpeg
