// Detects truncated files, for which most of FFmpeg's demuxers report an ordinary EOF.
#pragma once

#include <filesystem>

#include "media/video/ffmpeg/api.h"

namespace impasto::video::ffmpeg {

/// How far into a file the demuxed packets reached.
struct ReadExtent {
  double seconds = 0;              ///< The latest end time of any packet, in the input's own timestamps.
  std::int64_t byte_position = 0;  ///< The file offset of the last packet.
};

/// Returns whether the container's header stores its duration, which FFmpeg otherwise estimates from the
/// data.
bool has_stored_duration(const AVFormatContext& container);

/// Returns whether the file is truncated. Call it after `container` has been read to EOF.
bool is_truncated(const std::filesystem::path& path, AVFormatContext& container, const AVStream& video,
                  ReadExtent extent);

}  // namespace impasto::video::ffmpeg
