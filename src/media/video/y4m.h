// Reads and writes Y4M (YUV4MPEG2) files and pipes, without FFmpeg. The name "-" is standard input or output.
#pragma once

#include "media/video/input_stream.h"
#include "media/video/stream.h"

namespace impasto::video {

/// Returns whether `input` is Y4M, by its signature or extension.
bool is_y4m_input(InputStream& input);
bool is_y4m_output(const std::filesystem::path& output);

std::unique_ptr<Source> open_y4m_source(InputStream input, const Context& context);
/// Opens a Y4M sink. `result` is the preferred format and size, and `source` is where the frames come from.
std::unique_ptr<Sink> open_y4m_sink(const std::filesystem::path& output, Texture result, StreamInfo stream,
                                    const Source& source, const Context& context);

}  // namespace impasto::video
