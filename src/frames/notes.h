#pragma once

#include <optional>
#include <vector>

#include "frames/anatomy.h"

namespace impasto {

/// What the user should know of how such frames reach the model, and of how its result is read.
std::vector<Note> explain(const ModelInfo& model, const Anatomy& anatomy, const FrameOptions& options,
                          const FrameFormat& format, const Fit& fit);

/// A warning, if a result with this `mean` makes a picture that is all white or all black.
std::optional<Note> doubt_range(const Anatomy& anatomy, const FrameOptions& options, double mean);

}  // namespace impasto
