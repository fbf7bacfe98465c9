#pragma once

#include "media/video/part_runner.h"

namespace impasto::video {

/// Returns a source at another frame rate and of the same length. Frames that fall between two of `source`
/// come from `interpolator`, which must outlive it, except at a scene cut, where the earlier is repeated.
/// `clock` is that of `source`, and becomes that of the result.
std::unique_ptr<Source> retimed(std::unique_ptr<Source> source, PartRunner& interpolator, FrameRate rate,
                                Clock& clock, Notes& notes);

}  // namespace impasto::video
