// The first line of a YUV4MPEG2 stream, with FFmpeg's extensions for depth and range, and ours for the
// matrix.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

constexpr std::string_view kY4mSignature = "YUV4MPEG2";

struct Y4mHeader {
  Texture frame;
  StreamInfo stream;
  std::optional<Matrix> matrix;
};

Y4mHeader parse_y4m_header(std::string_view line);
/// Ends in a newline. `frame` is as `y4m_format` gives it.
std::string format_y4m_header(const Texture& frame, const StreamInfo& stream);

/// The nearest one that Y4M has.
PixelFormat y4m_format(PixelFormat format, Size size);

}  // namespace impasto::video
