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
  Demuxer(const std::string& name, const Context& context);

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
  std::shared_ptr<SidePackets> take_side_packets();
  /// Keeps reading after the last frame, since a file may store the audio of a time range well after its
  /// video.
  void read_trailing_side_packets();

  /// Returns whether an output timestamp lies at or after the end of the selected range.
  bool is_past_end(std::int64_t time, AVRational time_base) const;
  /// Returns whether reading stopped because the file is truncated.
  bool is_cut_off() const { return is_cut_off_; }

 private:
  struct CloseInput {
    void operator()(AVFormatContext* container) const { avformat_close_input(&container); }
  };

  void open();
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
  std::shared_ptr<SidePackets> side_packets_ = std::make_shared<SidePackets>();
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
