#pragma once

#include <deque>

#include "media/video/stream.h"

namespace impasto::video {

/// The consecutive frames that a model takes at once. The result corresponds to the one in the centre.
using FrameWindow = std::vector<Frame>;

inline const Frame& centre_of(const FrameWindow& window) { return window[window.size() / 2]; }

/// Reads a sliding window of frames centred on each frame. The first and last frames are repeated at the
/// ends.
class FrameWindowReader {
 public:
  FrameWindowReader(Source& source, int count) : source_(source), count_(count) {}

  /// Returns the next window, which is empty at the end of the stream.
  FrameWindow next(const std::stop_token& stop);

 private:
  Source& source_;
  int count_;
  std::deque<Frame> frames_;
  bool has_started_ = false;
  bool has_ended_ = false;
};

/// Gives back a source's `first` frame, which has been read already, and then goes on with the source. With a
/// `resume_time` in seconds, it leaves out all but the last `neighbours` of the frames before that time.
std::unique_ptr<Source> rewound(std::unique_ptr<Source> source, Frame first,
                                std::optional<double> resume_time, std::size_t neighbours);

}  // namespace impasto::video
