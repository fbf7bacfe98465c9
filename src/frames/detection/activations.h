// Finds the input convention of a model whose result does not show it, such as a segmenter, from its first
// layers.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

struct Finding {
  Convention convention;
  Evidence evidence = Evidence::None;
};

/// Gives nothing if the layers hold no evidence.
std::optional<Finding> convention_from_activations(const TrialContext& context);

}  // namespace impasto::detection
