// Letterboxes or pillarboxes frames whose aspect ratio differs from the video's, as when a broadcast switches
// between 4:3 and 16:9.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

/// Returns a frame's display aspect ratio before rotation: its width over its height, times its sample aspect
/// ratio.
double display_aspect(const Frame& frame);

/// Returns the largest centred region of `canvas` whose aspect ratio is `relative_aspect` times the canvas's.
/// Its pitches must be set.
Texture letterbox(const Texture& canvas, double relative_aspect);

/// Returns the left and the right half of `canvas`, as it is displayed. Its pitches must be set.
std::array<Texture, 2> halves(const Texture& canvas);

}  // namespace impasto::video
