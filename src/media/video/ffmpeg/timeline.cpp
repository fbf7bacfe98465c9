#include "media/video/ffmpeg/timeline.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace impasto::video::ffmpeg {
namespace {

constexpr std::int64_t kSecond = 1'000'000;
// These are the discontinuity thresholds of the ffmpeg command-line tool.
constexpr std::int64_t kMaxForwardJump = 10 * kSecond;
constexpr std::int64_t kMaxBackwardJump = kSecond / 10;

}  // namespace

bool Timeline::is_discontinuity(const Track& track, std::int64_t time) const {
  // Other containers may give reordered frames no DTS of their own, so small backward steps are normal.
  if (!is_discontinuous_) return time < track.last_dts - kSecond;
  // A stream that pauses while the others go on has not jumped.
  return time < track.last_dts - kMaxBackwardJump || time > latest_ + kMaxForwardJump;
}

bool Timeline::returns_from_glitch(const Track& track, std::int64_t dts) const {
  const auto is_in_newest = [&](const auto& entry) { return entry.second.segment == newest_segment(); };
  return track.segment == newest_segment() && track.previous_segment != track.segment &&
         std::abs(dts + offsets_[track.previous_segment] - track.next_dts) < kMaxBackwardJump &&
         std::ranges::count_if(tracks_, is_in_newest) == 1;
}

void Timeline::advance(int stream, std::int64_t dts, std::int64_t duration) {
  // A new stream may lag behind the others: in a discontinuous container by up to `kMaxForwardJump`, and
  // otherwise by any amount.
  const std::int64_t earliest = is_discontinuous_ ? latest_ - kMaxForwardJump : dts + offsets_.back();
  Track& track =
      tracks_.try_emplace(stream, Track{newest_segment(), newest_segment(), earliest, latest_}).first->second;
  if (returns_from_glitch(track, dts)) {
    track.segment = track.previous_segment;
    offsets_.pop_back();
  }
  const auto error = [&](std::size_t segment) { return dts + offsets_[segment] - track.next_dts; };
  const bool catches_up = std::abs(error(newest_segment())) < std::abs(error(track.segment));
  if (catches_up) track.segment = newest_segment();
  if (is_discontinuity(track, dts + offsets_[track.segment])) {
    const std::int64_t new_offset = track.next_dts - dts;
    if (catches_up && std::abs(error(track.segment)) < kMaxForwardJump) {
      // This stream ran longer before the jump than the one that started the segment, so the segment is
      // delayed for all of them.
      offsets_.back() = new_offset;
    } else {
      offsets_.push_back(new_offset);
      track.previous_segment = std::exchange(track.segment, newest_segment());
    }
  }
  track.last_dts = dts + offsets_[track.segment];
  track.next_dts = track.last_dts + duration;
  latest_ = std::max(latest_, track.next_dts);
}

std::int64_t Timeline::offset(int stream) const {
  const auto track = tracks_.find(stream);
  return track != tracks_.end() ? offsets_[track->second.segment] : offsets_.back();
}

}  // namespace impasto::video::ffmpeg
