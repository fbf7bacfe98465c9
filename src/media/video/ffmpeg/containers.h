// The entry points for every video format except Y4M, which use FFmpeg's libraries.
#pragma once

#include "media/video/input_stream.h"
#include "media/video/stream.h"

namespace impasto::video::ffmpeg {

/// Reads from `pipe` if it is given, and otherwise opens the file or the camera `name`.
std::unique_ptr<Source> open_source(const std::string& name, std::optional<InputStream> pipe,
                                    const Context& context);

/// Wraps any source in a deinterlacer that follows the options. FFmpeg is loaded only if a frame needs
/// deinterlacing.
std::unique_ptr<Source> deinterlaced(std::unique_ptr<Source> source, const Context& context);

/// Opens a sink. `result` is the preferred format and size. If `source` came from `open_source` above, its
/// metadata and side streams are copied too. It must then have returned its first frame, and must not be read
/// during this call.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& output, const Texture& result,
                                const StreamInfo& stream, const Source& source, const Context& context);

}  // namespace impasto::video::ffmpeg
