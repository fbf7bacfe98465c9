#pragma once

#include "media/video/stream.h"

namespace impasto::video {

/// Opens a sink that writes each frame as a picture. `output` names a sequence, or the file of a single
/// frame.
std::unique_ptr<Sink> open_picture_sink(const std::filesystem::path& output, const Texture& result,
                                        const StreamInfo& stream, const Context& context);

}  // namespace impasto::video
