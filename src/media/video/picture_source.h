// A video source that reads a still or animated picture file.
#pragma once

#include <filesystem>
#include <memory>

#include "media/video/stream.h"

namespace impasto::video {

/// These two describe a still or a sequence, whose files have no times.
Rational picture_rate(const VideoOptions& options);
StreamInfo stream_of_pictures(std::int64_t count, const VideoOptions& options);

/// Opens a picture as a video. An animation plays once, with its own delays. A still picture is repeated
/// `VideoOptions::frames` times, as is an animation's first frame if that count is more than 1.
std::unique_ptr<Source> open_picture_source(const std::filesystem::path& file, const Context& context);

}  // namespace impasto::video
