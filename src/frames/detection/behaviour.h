// Questions about what a model does, which its graph alone cannot answer.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

/// Tells whether the pictures along the input's channels are frames in a row. Otherwise the result belongs to
/// the first, and the others are guides or noise levels.
bool stacks_frames(const TrialContext& context);

/// Gives the first channel of the first three in the output that show the picture, if any do.
std::optional<std::int64_t> find_stacked_picture(const TrialContext& context);

/// Tells whether the model gives a grey picture colours on purpose, as a style or a colouriser does.
bool adds_colour(const TrialContext& context);

/// Tells whether a part of the result needs only the picture around it, so that tiles agree with each other.
bool works_in_tiles(const TrialContext& context, const ReceptiveField& field);

}  // namespace impasto::detection
