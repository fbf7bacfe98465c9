// Parses and formats the stream header of YUV4MPEG2, with FFmpeg's extensions for bit depth and range and
// Impasto's XCOLORMATRIX.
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
/// Formats the stream header, including its newline. The format of `frame` must come from `y4m_format` or
/// `y4m_format_named`.
std::string format_y4m_header(const Texture& frame, const StreamInfo& stream);

/// Formats the XHDR parameter with its leading space, or returns an empty string unless the video is HDR or
/// BT.2020. It goes in the first frame header, since FFmpeg rejects a stream header of over 96 bytes.
std::string format_y4m_colorimetry(const Colorimetry& colours);
Colorimetry parse_y4m_colorimetry(std::string_view frame_parameters);

/// Returns the Y4M pixel format that is closest to `format`.
PixelFormat y4m_format(PixelFormat format, Size size);
/// Returns the pixel format that FFmpeg calls `name`, with the range, matrix and chroma siting of `like`
/// where they apply. Throws if Y4M does not support it.
PixelFormat y4m_format_named(std::string_view name, const PixelFormat& like);

}  // namespace impasto::video
