// Selects the source or sink for a file: a picture, Y4M or FFmpeg.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

std::unique_ptr<Source> open_source(const std::filesystem::path& input, const Context& context);

/// Opens the sink for `output`. `first` is the source's first frame, and `result` the preferred format and
/// size.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Source& source, const Frame& first,
                                const Texture& result, const Context& context);

}  // namespace impasto::video
