// Selects the source or sink for a file: pictures, Y4M or FFmpeg.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

std::unique_ptr<Source> open_source(const std::filesystem::path& input, const Context& context);

/// Opens the sink for `output`. `stream` describes the frames that it will get, and `result` their preferred
/// format and size. The metadata and the side streams come from `source`.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Source& source,
                                const StreamInfo& stream, const Texture& result, const Context& context);

}  // namespace impasto::video
