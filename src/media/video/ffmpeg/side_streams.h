// Remuxes the side streams, which are all but the main video: audio, subtitles, other videos, cover art and
// attachments.
#pragma once

#include <functional>
#include <map>

#include "media/video/ffmpeg/source.h"

namespace impasto::video::ffmpeg {

/// A callback that receives a packet whose timestamps are in `time_base`.
using PacketSink = std::function<void(AVPacket& packet, AVRational time_base)>;

/// Transcodes a stream to a codec that the output container supports.
class Transcoder {
 public:
  virtual ~Transcoder() = default;
  virtual const AVCodecContext& encoder() const = 0;
  /// Transcodes one packet, or flushes if `packet` is null.
  virtual void transcode(const AVPacket* packet, const PacketSink& write) = 0;
};

/// Both factories throw if the stream cannot be transcoded for the container.
std::unique_ptr<Transcoder> make_audio_transcoder(const AVStream& stream, const AVOutputFormat& container);
std::unique_ptr<Transcoder> make_subtitle_transcoder(const AVStream& stream, const AVOutputFormat& container);

/// Returns whether `stream` is MP4's track of chapter titles, which the muxer regenerates.
inline bool is_chapter_track(const AVStream& stream) {
  return stream.codecpar->codec_id == AV_CODEC_ID_BIN_DATA && stream.discard == AVDISCARD_ALL;
}

/// Describes a stream for the user, as in "the audio in stream 1 (aac, eng)".
std::string describe_stream(const AVStream& stream);

/// Writes the side streams to the output. Before the first frame, it decides whether each is copied,
/// transcoded or dropped.
class SideStreams {
 public:
  /// Adds the streams to `output`, which must outlive this object. `input` may be null.
  SideStreams(const ContainerSource* input, AVFormatContext& output, Notes& notes);

  /// Writes the cover art. Call it after the container's header is written.
  void write_covers();
  void write(const SidePackets& side_packets);
  void finish();

 private:
  /// Maps an input stream to its output stream. `transcoder` is null for a stream copy.
  struct StreamMapping {
    AVRational time_base{};
    AVStream* stream = nullptr;
    std::unique_ptr<Transcoder> transcoder;
    std::int64_t last_dts = INT64_MIN;
    bool awaits_keyframe = false;
  };

  void add(const AVStream& stream, Notes& notes);
  bool add_cover(const AVStream& stream);
  PacketSink sink_for(StreamMapping& mapping);

  AVFormatContext& output_;
  std::map<int, StreamMapping> mappings_;  ///< The mappings, by input stream index.
  std::vector<Packet> covers_;
};

}  // namespace impasto::video::ffmpeg
