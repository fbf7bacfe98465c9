#pragma once

#include "media/video/stream.h"

namespace impasto::video {

/// Wraps a sink without alpha so that it accepts frames with alpha, by compositing them over white. Simply
/// dropping the alpha would reveal what it hides, such as the background of a cut-out.
std::unique_ptr<Sink> with_white_matte(std::unique_ptr<Sink> sink, const Context& context);

}  // namespace impasto::video
