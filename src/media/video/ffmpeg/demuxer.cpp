#include "media/video/ffmpeg/demuxer.h"
#include "platform/hardware.h"

#include <algorithm>
#include <utility>

namespace impasto::video::ffmpeg {
namespace {

/// How long before the start the video is decoded, in seconds. Some containers seek past the key frame, some
/// streams refresh gradually, and a subtitle may be showing.
constexpr double kVideoLead = 15;
/// How much sound a decoder needs before the first sample that is heard, in seconds.
constexpr double kAudioPreroll = 0.1;

double seconds_of(std::int64_t time, AVRational unit) { return static_cast<double>(time) * av_q2d(unit); }

bool is_discontinuous(const AVFormatContext& container) {
  return (container.iformat->flags & AVFMT_TS_DISCONT) != 0;
}

AVStream& main_video(AVFormatContext& container) {
  const int best = av_find_best_stream(&container, AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  if (best >= 0 && !is_cover(*container.streams[best])) return *container.streams[best];
  for (AVStream* stream : std::span(container.streams, container.nb_streams)) {
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !is_cover(*stream)) return *stream;
  }
  fail("it has no video stream");
}

/// The timestamp that counts as the input's start, in microseconds.
std::int64_t origin_of(const AVFormatContext& container, const VideoOptions& options) {
  const std::int64_t start = container.start_time;
  if (start == AV_NOPTS_VALUE) return 0;
  // A start this near 0 is an encoder's priming or delay, and the frames can keep their own times.
  const bool is_near_zero = !is_discontinuous(container) && start < AV_TIME_BASE / 10;
  return is_near_zero && (start < 0 || options.start == 0) ? 0 : start;
}

}  // namespace

Demuxer::Demuxer(const std::string& name, const Context& context) : name_(name), context_(context) {
  open();
  video_ = &main_video(*container_);
  stream_count_ = container_->nb_streams;
  origin_ = origin_of(*container_, context.options);
  timeline_.emplace(origin_, is_discontinuous(*container_));
  for (const AVStream* stream : streams()) {
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO) preroll_[stream->index];
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO) check_priming(*stream);
  }
  seek();
}

void Demuxer::open() {
  // A name is never an address, and a playlist cannot reach for one.
  Dictionary options;
  options.set("protocol_whitelist", "file");
  // A broadcast may move its streams to other PIDs on the way.
  options.set("merge_pmt_versions", "1");
  AVFormatContext* container = nullptr;
  const AVInputFormat* camera = is_camera(name_) ? camera_format() : nullptr;
  check(avformat_open_input(&container, (camera != nullptr ? name_ : "file:" + name_).c_str(), camera,
                            options.address()));
  container_.reset(container);
  check(avformat_find_stream_info(container, nullptr));
}

void Demuxer::check_priming(const AVStream& stream) {
  // FFmpeg may count all that an edit list hides as priming, which a muxer would then have skipped again.
  AVCodecParameters& codec = *stream.codecpar;
  const bool hides_sound = codec.initial_padding > kAudioPreroll * codec.sample_rate;
  if (!hides_sound && context_.options.start == 0) return;
  trimmed_audio_.insert(stream.index);
  // Opus has its priming in its own header too, which is copied.
  if (hides_sound || codec.codec_id != AV_CODEC_ID_OPUS) codec.initial_padding = 0;
}

double Demuxer::zero() const { return seconds_of(origin_, AV_TIME_BASE_Q) + context_.options.start; }

void Demuxer::seek() {
  // Where timestamps may jump, only reading finds a time.
  if (context_.options.start <= kVideoLead || is_discontinuous(*container_)) return;
  const std::int64_t time = ticks_of(zero() - kVideoLead, AV_TIME_BASE_Q);
  avformat_seek_file(container_.get(), -1, INT64_MIN, time, time, 0);  // If it fails, reading gets there too.
}

bool Demuxer::is_late(std::int64_t time, AVRational unit) const {
  const VideoOptions& options = context_.options;
  return options.end && time >= ticks_of(*options.end, unit) - ticks_of(options.start, unit);
}

Packet Demuxer::next_video_packet() {
  while (video_packets_.empty() && !is_at_end_) read_packet();
  if (video_packets_.empty()) return nullptr;
  Packet packet = std::move(video_packets_.front());
  video_packets_.pop_front();
  return packet;
}

std::shared_ptr<Companions> Demuxer::take_companions() {
  return std::exchange(companions_, std::make_shared<Companions>());
}

void Demuxer::read_last_companions() {
  constexpr double kLongestLag = 10;  // In seconds.
  const double far = context_.options.end.value_or(0) - context_.options.start + kLongestLag;
  while (position_ < far && stream_count_ > 1 && next_video_packet()) {
  }
}

void Demuxer::read_packet() {
  Packet packet = owned(av_packet_alloc());
  if (const int status = av_read_frame(container_.get(), packet.get()); status < 0) return reach_end(status);
  const AVStream& stream = *container_->streams[packet->stream_index];
  if (std::cmp_greater_equal(stream.index, stream_count_))
    return context_.notes.add(fmt::format("dropped stream {}, which starts only midway", stream.index));
  if (is_cover(stream)) return;  // The stream itself holds the picture.
  reach_.byte_position = std::max(reach_.byte_position, packet->pos);
  is_last_packet_corrupt_ = (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
  if (is_last_packet_corrupt_) note_damage(context_.notes);
  retime(*packet, stream);
  switch (stream.codecpar->codec_type) {
    case AVMEDIA_TYPE_VIDEO: return keep_video(std::move(packet), stream);
    case AVMEDIA_TYPE_AUDIO: return keep_audio(std::move(packet), stream);
    case AVMEDIA_TYPE_SUBTITLE: return keep_subtitle(std::move(packet), stream);
    default: return;
  }
}

void Demuxer::reach_end(int status) {
  // Some demuxers report a short read as an I/O error, which is no fault of the disk.
  const AVIOContext* file = container_->pb;
  const bool is_short_read = file != nullptr && file->eof_reached != 0 && file->error == 0;
  if (status != AVERROR_EOF && status != AVERROR_INVALIDDATA && !is_short_read) check(status);
  is_at_end_ = true;
  is_cut_off_ = (status == AVERROR_INVALIDDATA && !is_short_read) || is_last_packet_corrupt_ ||
                is_truncated(name_, *container_, *video_, reach_);
  // The packet that the cut went through would be a flaw in the result.
  std::vector<Packet>& packets = companions_->packets;
  if (is_cut_off_ && !packets.empty() && packets.back()->pos == reach_.byte_position) packets.pop_back();
}

void Demuxer::retime(AVPacket& packet, const AVStream& stream) {
  const AVRational unit = stream.time_base;
  const std::int64_t stamp = packet.pts != AV_NOPTS_VALUE ? packet.pts : packet.dts;
  if (stamp == AV_NOPTS_VALUE) return;
  reach_.seconds = std::max(reach_.seconds, seconds_of(stamp, unit) + seconds_of(packet.duration, unit));

  const AVMediaType type = stream.codecpar->codec_type;
  // The packets that an edit list hides overlap those that it shows.
  const bool is_followed =
      (type == AVMEDIA_TYPE_VIDEO || type == AVMEDIA_TYPE_AUDIO) && (packet.flags & AV_PKT_FLAG_DISCARD) == 0;
  if (is_followed && packet.dts != AV_NOPTS_VALUE) {
    timeline_->advance(stream.index, av_rescale_q(packet.dts, unit, AV_TIME_BASE_Q),
                       av_rescale_q(packet.duration, unit, AV_TIME_BASE_Q));
  }
  const std::int64_t shift = av_rescale_q(timeline_->offset(stream.index), AV_TIME_BASE_Q, unit) -
                             ticks_of(context_.options.start, unit);
  if (packet.pts != AV_NOPTS_VALUE) packet.pts += shift;
  if (packet.dts != AV_NOPTS_VALUE) packet.dts += shift;
  if (&stream != video_) packet.pts = stamp + shift;
  if (is_followed) position_ = std::max(position_, seconds_of(stamp + shift, unit));
}

void Demuxer::keep_video(Packet packet, const AVStream& stream) {
  const bool is_main = &stream == video_;
  const auto pass_on = [&](Packet ready) {
    is_main ? video_packets_.push_back(std::move(ready)) : companions_->packets.push_back(std::move(ready));
  };
  const std::int64_t time = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
  if (const auto waiting = preroll_.find(stream.index); waiting != preroll_.end()) {
    std::vector<Packet>& held = waiting->second;
    const double at = time != AV_NOPTS_VALUE ? seconds_of(time, stream.time_base) : INFINITY;
    if ((packet->flags & AV_PKT_FLAG_KEY) != 0 && at <= (is_main ? -kVideoLead : 0)) held.clear();
    if (at < 0) {
      if (!is_main) packet->flags |= AV_PKT_FLAG_DISCARD;
      return held.push_back(std::move(packet));
    }
    for (Packet& earlier : held) pass_on(std::move(earlier));
    preroll_.erase(waiting);
  }
  // A copied stream ends in decoding order, so that no frame loses one that it refers to.
  if (is_main || !is_late(packet->dts != AV_NOPTS_VALUE ? packet->dts : time, stream.time_base))
    pass_on(std::move(packet));
}

void Demuxer::keep_audio(Packet packet, const AVStream& stream) {
  const bool is_hidden = (packet->flags & AV_PKT_FLAG_DISCARD) != 0;
  packet->flags &= ~AV_PKT_FLAG_DISCARD;
  if (packet->pts != AV_NOPTS_VALUE) {
    if (is_late(packet->pts, stream.time_base) || (is_hidden && packet->pts >= 0)) return;
    if (seconds_of(packet->pts, stream.time_base) < -kAudioPreroll) trimmed_audio_.insert(stream.index);
    if (seconds_of(packet->pts + packet->duration, stream.time_base) < -kAudioPreroll) return;
    if (packet->pts < 0 && trimmed_audio_.contains(stream.index)) packet->flags |= AV_PKT_FLAG_DISCARD;
  }
  companions_->packets.push_back(std::move(packet));
}

void Demuxer::keep_subtitle(Packet packet, const AVStream& stream) {
  const AVRational unit = stream.time_base;
  if (packet->pts != AV_NOPTS_VALUE) {
    std::int64_t end = packet->pts + packet->duration;
    if ((packet->pts < 0 && end <= 0) || is_late(packet->pts, unit)) return;
    if (is_late(end, unit)) end = ticks_of(*context_.options.end - context_.options.start, unit);
    packet->dts = packet->pts = std::max<std::int64_t>(packet->pts, 0);
    packet->duration = end - packet->pts;
  }
  companions_->packets.push_back(std::move(packet));
}

}  // namespace impasto::video::ffmpeg
