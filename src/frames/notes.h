#pragma once

#include <vector>

#include "frames/anatomy.h"

namespace impasto {

/// What the user should know of how such frames reach the model, and of how its result is read.
std::vector<Note> explain(const ModelInfo& model, const Anatomy& anatomy, const FrameOptions& options,
                          const FrameFormat& format, const Fit& fit);

}  // namespace impasto
