#pragma once

#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "media/video/ffmpeg/source.h"
#include "media/video/ffmpeg/timeline.h"
#include "media/video/ffmpeg/truncation.h"

namespace impasto::video::ffmpeg {

/// Reads a container's packets and rebases their timestamps to the output timeline, which has no
/// discontinuities and on which the selected time range starts at 0. It trims the side streams to that range.
class Demuxer {
 public:
  /// Reads through `io` if it is given, and otherwise opens `name`.
  Demuxer(const std::string& name, const Context& context, AVIOContext* io = nullptr);

  AVFormatContext& container() const { return *container_; }
  AVStream& video() const { return *video_; }
  /// Returns the streams that existed when the file was opened. Streams that appear later are skipped.
  std::span<AVStream* const> streams() const { return {container_->streams, stream_count_}; }
  /// Returns the input timestamp that maps to 0 in the output, in seconds.
  double start_timestamp() const;

  /// Returns the next packet of the main video, or null at the end. The first packets may be preroll, with
  /// timestamps before 0.
  Packet next_video_packet();
  /// Returns the packets of side streams that were read since the last call.
  SidePackets take_side_packets();
  /// Drops the main video's packets up to a time in seconds, to get at the side packets. It reads past the
  /// end of the time range, since a file may store the audio well after its video.
  void read_side_packets_until(double seconds);
  /// Drops all packets up to the keyframe from which the frames at this time decode. Returns whether there
  /// was such a keyframe ahead.
  bool drop_packets_towards(double seconds, const std::stop_token& stop);

  /// Returns whether an output timestamp lies at or after the end of the selected range.
  bool is_past_end(std::int64_t time, AVRational time_base) const;
  /// Returns whether reading stopped because the file is truncated.
  bool is_cut_off() const { return is_cut_off_; }

 private:
  struct CloseInput {
    void operator()(AVFormatContext* container) const { avformat_close_input(&container); }
  };

  void open(AVIOContext* io);
  void fix_priming(const AVStream& stream);
  void seek();
  void read_packet();
  void handle_eof(int status);
  void rebase_timestamps(AVPacket& packet, const AVStream& stream);
  void queue_video(Packet packet, const AVStream& stream);
  void queue_audio(Packet packet, const AVStream& stream);
  void queue_subtitle(Packet packet, const AVStream& stream);

  std::string name_;
  Context context_;
  std::unique_ptr<AVFormatContext, CloseInput> container_;
  AVStream* video_ = nullptr;
  std::size_t stream_count_ = 0;
  std::int64_t origin_ = 0;  ///< The input's first timestamp, in microseconds.
  std::optional<Timeline> timeline_;

  std::deque<Packet> video_packets_;
  SidePackets side_packets_;
  /// For each video stream that has not yet reached 0, the packets since its last keyframe.
  std::map<int, std::vector<Packet>> preroll_;
  /// The audio streams that have actual audio before 0, not just encoder priming samples.
  std::set<int> trimmed_audio_;

  double position_ = -INFINITY;  ///< The largest output timestamp read so far, in seconds.
  ReadExtent extent_;
  bool is_last_packet_corrupt_ = false;
  bool is_at_end_ = false;
  bool is_cut_off_ = false;
};

}  // namespace impasto::video::ffmpeg
