// Parses a JPEG file's marker segments, and reads and writes the metadata in its APPn and COM segments.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "impasto/media.h"

namespace impasto {

struct JpegSegment {
  int marker = 0;
  std::string data;
};

/// Reads all metadata except the JFIF header, which libjpeg reads. Returns `file` without the data after its
/// EOI marker, or without a truncated last segment.
std::string_view read_jpeg_segments(std::string_view file, Picture& picture);

/// Builds the segments for a picture's metadata. It modifies `picture` where the metadata does not fit: it
/// drops EXIF tags, or converts the pixels to sRGB in place of an oversized ICC profile.
std::vector<JpegSegment> jpeg_segments_for(Picture& picture);

}  // namespace impasto
