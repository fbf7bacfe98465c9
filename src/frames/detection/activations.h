// Detects the input normalisation from the activations of a model's first layers. This is for models whose
// output does not reveal it, such as segmentation models.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

struct InputNormalization {
  Normalization normalization;
  RangeSource range_source = RangeSource::Default;
};

/// Returns the most likely input normalisation, or nothing if the layers hold no evidence.
std::optional<InputNormalization> normalization_from_activations(const TrialContext& context);

}  // namespace impasto::detection
