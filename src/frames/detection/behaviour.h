// Detects properties of a model that its graph alone does not reveal, mostly with trial runs.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

/// Returns whether the images stacked along the input's channels are consecutive frames. Otherwise the result
/// corresponds to the first image, and the others are guide images or noise levels.
bool has_stacked_frames(const TrialContext& context);

/// Returns the first channel of the first RGB triple in the output that resembles the input image, if there
/// is one.
std::optional<std::int64_t> find_stacked_picture(const TrialContext& context);

/// Returns whether the model deliberately adds colour to a grey image, as style transfer and colourisation
/// do.
bool adds_colour(const TrialContext& context);

/// Returns whether each part of the result depends only on the nearby input, so that overlapping tiles agree.
bool works_in_tiles(const TrialContext& context, const ReceptiveField& field);

}  // namespace impasto::detection
