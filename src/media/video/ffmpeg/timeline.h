#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace impasto::video::ffmpeg {

/// Maps the streams of a file onto one timeline that starts at 0 and has no timestamp discontinuities. All
/// times are in microseconds.
///
/// At a discontinuity, as between concatenated recordings, the first stream to reach it starts a new segment
/// with an offset that removes the jump. Every other stream adopts the same offset when it gets there, so the
/// streams stay in sync however they are interleaved.
class Timeline {
 public:
  /// `origin` is the timestamp that maps to 0. Forward jumps are removed only if the container
  /// `is_discontinuous` (`AVFMT_TS_DISCONT`), such as MPEG-TS. In other containers they are intentional gaps.
  Timeline(std::int64_t origin, bool is_discontinuous)
      : is_discontinuous_(is_discontinuous), offsets_{-origin} {}

  /// Advances an audio or video stream to its next packet.
  void advance(int stream, std::int64_t dts, std::int64_t duration);
  /// Returns the offset to add to the timestamps of a stream's current packet. A sparse stream, such as
  /// subtitles, is not tracked and uses the newest segment's offset.
  std::int64_t offset(int stream) const;

 private:
  struct Track {
    std::size_t segment = 0;
    /// The segment that the stream left when it last started a new one.
    std::size_t previous_segment = 0;
    std::int64_t last_dts = 0;  ///< The DTS of the stream's last packet, with the offset applied.
    /// The predicted DTS of the next packet: `last_dts` plus the duration.
    std::int64_t next_dts = 0;
  };

  std::size_t newest_segment() const { return offsets_.size() - 1; }
  bool is_discontinuity(const Track& track, std::int64_t time) const;
  /// Returns whether a stream that jumped alone is back on its old segment, which means that the jump was one
  /// corrupt timestamp.
  bool returns_from_glitch(const Track& track, std::int64_t dts) const;

  bool is_discontinuous_;
  std::vector<std::int64_t> offsets_;  ///< The timestamp offset of each segment.
  std::map<int, Track> tracks_;        ///< The state of each tracked stream, by stream index.
  std::int64_t latest_ = 0;            ///< The furthest time that any stream has reached.
};

}  // namespace impasto::video::ffmpeg
