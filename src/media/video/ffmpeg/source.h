#pragma once

#include "media/video/ffmpeg/api.h"
#include "media/video/stream.h"

namespace impasto::video {

struct Companions {
  std::vector<ffmpeg::Packet> packets;  ///< With the input's stream indices and units of time.
};

namespace ffmpeg {

/// What a sink carries over from a file.
class Original : public Source {
 public:
  virtual const AVFormatContext& container() const = 0;
  virtual const AVStream& video() const = 0;
  /// For its pixel format, colour tags and side data.
  virtual const AVFrame& first_frame() const = 0;
};

}  // namespace ffmpeg
}  // namespace impasto::video
