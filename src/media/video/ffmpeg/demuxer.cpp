#include "media/video/ffmpeg/demuxer.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "media/video/ffmpeg/camera.h"

namespace impasto::video::ffmpeg {
namespace {

/// How many seconds of video are decoded before the start. Some demuxers seek past the keyframe, some streams
/// use gradual intra refresh, and a subtitle may already be showing.
constexpr double kVideoPreroll = 15;
/// How many seconds of audio a decoder needs before the first audible sample.
constexpr double kAudioPreroll = 0.1;

double seconds_of(std::int64_t time, AVRational time_base) {
  return static_cast<double>(time) * av_q2d(time_base);
}

bool is_discontinuous(const AVFormatContext& container) {
  return (container.iformat->flags & AVFMT_TS_DISCONT) != 0;
}

AVStream& main_video(AVFormatContext& container) {
  const int best = av_find_best_stream(&container, AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  if (best >= 0 && !is_attached_pic(*container.streams[best])) return *container.streams[best];
  for (AVStream* stream : std::span(container.streams, container.nb_streams)) {
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !is_attached_pic(*stream)) return *stream;
  }
  fail("it has no video stream");
}

/// Returns the timestamp that counts as the input's start, in microseconds.
std::int64_t origin_of(const AVFormatContext& container, const VideoOptions& options) {
  const std::int64_t start = container.start_time;
  if (start == AV_NOPTS_VALUE) return 0;
  // A start time this close to 0 is encoder priming or delay, so the frames can keep their timestamps.
  const bool is_near_zero = !is_discontinuous(container) && start < AV_TIME_BASE / 10;
  return is_near_zero && (start < 0 || options.start == 0) ? 0 : start;
}

}  // namespace

Demuxer::Demuxer(const std::string& name, const Context& context, AVIOContext* io)
    : name_(name), context_(context) {
  open(io);
  video_ = &main_video(*container_);
  stream_count_ = container_->nb_streams;
  origin_ = origin_of(*container_, context.options);
  timeline_.emplace(origin_, is_discontinuous(*container_));
  for (const AVStream* stream : streams()) {
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO) preroll_[stream->index];
    if (stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO) fix_priming(*stream);
  }
  seek();
}

void Demuxer::open(AVIOContext* io) {
  // Allow only local files, so that neither a file name nor a playlist entry can open a URL. What comes
  // through a pipe may open nothing.
  Dictionary options;
  options.set("protocol_whitelist", io != nullptr ? "none" : "file");
  // A broadcast may move its streams to other PIDs midway.
  options.set("merge_pmt_versions", "1");
  const std::optional<CaptureDevice> camera = camera_at(utf8_path(name_));
  const InputAddress address = camera ? address_of(*camera) : InputAddress{"file:" + name_};
  AVFormatContext* container = allocated(avformat_alloc_context());
  container->pb = io;
  check(avformat_open_input(&container, address.url.c_str(), address.format, options.address()));
  container_.reset(container);
  check(avformat_find_stream_info(container, nullptr));
}

void Demuxer::fix_priming(const AVStream& stream) {
  // FFmpeg may report all the audio that an edit list hides as priming, which the output would then skip
  // again.
  AVCodecParameters& codec = *stream.codecpar;
  const bool hides_audio = codec.initial_padding > kAudioPreroll * codec.sample_rate;
  if (!hides_audio && context_.options.start == 0) return;
  trimmed_audio_.insert(stream.index);
  // Opus also stores its priming (pre-skip) in its own header, which is copied.
  if (hides_audio || codec.codec_id != AV_CODEC_ID_OPUS) codec.initial_padding = 0;
}

double Demuxer::start_timestamp() const {
  return seconds_of(origin_, AV_TIME_BASE_Q) + context_.options.start;
}

void Demuxer::seek() {
  // Seeking is unreliable where timestamps may be discontinuous, so such a file is read from its start.
  const bool is_streamed = container_->pb != nullptr && container_->pb->seekable == 0;
  if (context_.options.start <= kVideoPreroll || is_discontinuous(*container_) || is_streamed) return;
  const std::int64_t time = ticks_of(start_timestamp() - kVideoPreroll, AV_TIME_BASE_Q);
  // If the seek fails, sequential reading still reaches the start.
  avformat_seek_file(container_.get(), -1, INT64_MIN, time, time, 0);
}

bool Demuxer::is_past_end(std::int64_t time, AVRational time_base) const {
  const VideoOptions& options = context_.options;
  return options.end && time >= ticks_of(*options.end, time_base) - ticks_of(options.start, time_base);
}

Packet Demuxer::next_video_packet() {
  while (video_packets_.empty() && !is_at_end_) read_packet();
  if (video_packets_.empty()) return nullptr;
  Packet packet = std::move(video_packets_.front());
  video_packets_.pop_front();
  return packet;
}

SidePackets Demuxer::take_side_packets() { return std::exchange(side_packets_, {}); }

void Demuxer::read_side_packets_until(double seconds) {
  constexpr double kMaxInterleaveLag = 10;  // The unit is seconds.
  const double limit = context_.options.end.value_or(INFINITY) - context_.options.start + kMaxInterleaveLag;
  while (position_ < std::min(seconds, limit) && stream_count_ > 1 && next_video_packet()) {
  }
}

bool Demuxer::drop_packets_towards(double seconds, const std::stop_token& stop) {
  std::deque<Packet> kept;
  bool has_dropped = false;
  for (bool is_near = false; !is_near && !stop.stop_requested();) {
    Packet packet = next_video_packet();
    if (!packet) break;
    side_packets_.clear();
    // A frame's time is counted from the last packet that states one, so decoding must start at such a
    // packet.
    const std::int64_t time = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    is_near =
        time != AV_NOPTS_VALUE ? seconds_of(time, video_->time_base) > seconds - kVideoPreroll : !has_dropped;
    if (!is_near && time != AV_NOPTS_VALUE && (packet->flags & AV_PKT_FLAG_KEY) != 0) {
      kept.clear();
      has_dropped = true;
    }
    kept.push_back(std::move(packet));
  }
  std::ranges::move(video_packets_, std::back_inserter(kept));
  video_packets_ = std::move(kept);
  return has_dropped;
}

void Demuxer::read_packet() {
  Packet packet = owned(av_packet_alloc());
  if (const int status = av_read_frame(container_.get(), packet.get()); status < 0) return handle_eof(status);
  const AVStream& stream = *container_->streams[packet->stream_index];
  if (std::cmp_greater_equal(stream.index, stream_count_))
    return context_.notes.add(fmt::format("dropped stream {}, which starts only midway", stream.index));
  if (is_attached_pic(stream)) return;  // The stream's `attached_pic` already holds the picture.
  extent_.byte_position = std::max(extent_.byte_position, packet->pos);
  is_last_packet_corrupt_ = (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
  if (is_last_packet_corrupt_) note_damage(context_.notes);
  rebase_timestamps(*packet, stream);
  switch (stream.codecpar->codec_type) {
    case AVMEDIA_TYPE_VIDEO: return queue_video(std::move(packet), stream);
    case AVMEDIA_TYPE_AUDIO: return queue_audio(std::move(packet), stream);
    case AVMEDIA_TYPE_SUBTITLE: return queue_subtitle(std::move(packet), stream);
    default: return;
  }
}

void Demuxer::handle_eof(int status) {
  // Some demuxers report a short read as an I/O error, although the disk did not fail.
  const AVIOContext* file = container_->pb;
  const bool is_short_read = file != nullptr && file->eof_reached != 0 && file->error == 0;
  if (status != AVERROR_EOF && status != AVERROR_INVALIDDATA && !is_short_read) check(status);
  is_at_end_ = true;
  is_cut_off_ = (status == AVERROR_INVALIDDATA && !is_short_read) || is_last_packet_corrupt_ ||
                is_truncated(name_, *container_, *video_, extent_);
  // Drop the side packet that the truncation cut through, since it would be corrupt in the output.
  SidePackets& packets = side_packets_;
  if (is_cut_off_ && !packets.empty() && packets.back()->pos == extent_.byte_position) packets.pop_back();
}

void Demuxer::rebase_timestamps(AVPacket& packet, const AVStream& stream) {
  const AVRational time_base = stream.time_base;
  const std::int64_t timestamp = packet.pts != AV_NOPTS_VALUE ? packet.pts : packet.dts;
  if (timestamp == AV_NOPTS_VALUE) return;
  extent_.seconds =
      std::max(extent_.seconds, seconds_of(timestamp, time_base) + seconds_of(packet.duration, time_base));

  const AVMediaType type = stream.codecpar->codec_type;
  // Packets that an edit list hides overlap the visible ones, so the timeline does not track them.
  const bool is_tracked =
      (type == AVMEDIA_TYPE_VIDEO || type == AVMEDIA_TYPE_AUDIO) && (packet.flags & AV_PKT_FLAG_DISCARD) == 0;
  if (is_tracked && packet.dts != AV_NOPTS_VALUE) {
    timeline_->advance(stream.index, av_rescale_q(packet.dts, time_base, AV_TIME_BASE_Q),
                       av_rescale_q(packet.duration, time_base, AV_TIME_BASE_Q));
  }
  const std::int64_t shift = av_rescale_q(timeline_->offset(stream.index), AV_TIME_BASE_Q, time_base) -
                             ticks_of(context_.options.start, time_base);
  if (packet.pts != AV_NOPTS_VALUE) packet.pts += shift;
  if (packet.dts != AV_NOPTS_VALUE) packet.dts += shift;
  if (&stream != video_) packet.pts = timestamp + shift;
  if (is_tracked) position_ = std::max(position_, seconds_of(timestamp + shift, time_base));
}

void Demuxer::queue_video(Packet packet, const AVStream& stream) {
  const bool is_main = &stream == video_;
  const auto enqueue = [&](Packet ready) {
    is_main ? video_packets_.push_back(std::move(ready)) : side_packets_.push_back(std::move(ready));
  };
  const std::int64_t time = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
  if (const auto waiting = preroll_.find(stream.index); waiting != preroll_.end()) {
    std::vector<Packet>& buffered = waiting->second;
    const double at = time != AV_NOPTS_VALUE ? seconds_of(time, stream.time_base) : INFINITY;
    if ((packet->flags & AV_PKT_FLAG_KEY) != 0 && at <= (is_main ? -kVideoPreroll : 0)) buffered.clear();
    if (at < 0) {
      if (!is_main) packet->flags |= AV_PKT_FLAG_DISCARD;
      return buffered.push_back(std::move(packet));
    }
    for (Packet& earlier : buffered) enqueue(std::move(earlier));
    preroll_.erase(waiting);
  }
  // A copied stream is cut in decoding order, so that no frame loses a reference frame.
  if (is_main || !is_past_end(packet->dts != AV_NOPTS_VALUE ? packet->dts : time, stream.time_base))
    enqueue(std::move(packet));
}

void Demuxer::queue_audio(Packet packet, const AVStream& stream) {
  const bool is_hidden = (packet->flags & AV_PKT_FLAG_DISCARD) != 0;
  packet->flags &= ~AV_PKT_FLAG_DISCARD;
  if (packet->pts != AV_NOPTS_VALUE) {
    if (is_past_end(packet->pts, stream.time_base) || (is_hidden && packet->pts >= 0)) return;
    if (seconds_of(packet->pts, stream.time_base) < -kAudioPreroll) trimmed_audio_.insert(stream.index);
    if (seconds_of(packet->pts + packet->duration, stream.time_base) < -kAudioPreroll) return;
    if (packet->pts < 0 && trimmed_audio_.contains(stream.index)) packet->flags |= AV_PKT_FLAG_DISCARD;
  }
  side_packets_.push_back(std::move(packet));
}

void Demuxer::queue_subtitle(Packet packet, const AVStream& stream) {
  const AVRational time_base = stream.time_base;
  if (packet->pts != AV_NOPTS_VALUE) {
    std::int64_t end = packet->pts + packet->duration;
    if ((packet->pts < 0 && end <= 0) || is_past_end(packet->pts, time_base)) return;
    if (is_past_end(end, time_base))
      end = ticks_of(*context_.options.end - context_.options.start, time_base);
    packet->dts = packet->pts = std::max<std::int64_t>(packet->pts, 0);
    packet->duration = end - packet->pts;
  }
  side_packets_.push_back(std::move(packet));
}

}  // namespace impasto::video::ffmpeg
