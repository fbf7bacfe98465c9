// The types through which the FFmpeg source passes its streams and metadata to the FFmpeg sink.
#pragma once

#include "media/video/ffmpeg/api.h"
#include "media/video/stream.h"

namespace impasto::video::ffmpeg {

/// A source that exposes its input container, from which a sink copies streams and metadata.
class ContainerSource : public Source {
 public:
  virtual const std::string& name() const = 0;
  virtual const AVFormatContext& container() const = 0;
  virtual const AVStream& video() const = 0;
  /// Returns the properties of the first decoded frame, whose pixel format and matrix the output follows.
  virtual const AVFrame& first_frame() const = 0;
  /// Returns the input timestamp that maps to 0 in the output, in seconds.
  virtual double start_timestamp() const = 0;
};

inline void note_damage(Notes& notes) {
  notes.add("the input is damaged, so some frames may be missing or flawed");
}

}  // namespace impasto::video::ffmpeg
