// Chooses what reads and what writes a file.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

std::unique_ptr<Source> open_source(const std::filesystem::path& input, const Context& context);

/// `first` is the source's first frame, and `result` the format that is wished for.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Source& source, const Frame& first,
                                const Texture& result, const Context& context);

}  // namespace impasto::video
