// Detects the normalisations of a model that outputs an image. It feeds the test image in each candidate
// normalisation, and scores how well the output resembles it.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

/// What is known about the normalisations before any trial run.
struct KnownRanges {
  std::optional<Normalization> input;
  std::optional<Normalization> output;
  /// Whether the user has specified the input's normalisation. The output is then assumed to match it, unless
  /// that yields no plausible image.
  bool is_explicit = false;
  ValueRange bounds;  ///< The bounds of the output, from `bounds_of`.
};

struct DetectedRanges {
  Normalization input;
  Normalization output;
  /// Whether a trial run with these normalisations produced a recognisable image.
  bool is_confirmed = false;
  double min_value = 0;  ///< The minimum of that trial's result, with black at 0 and white at 1.
};

/// Returns the most likely normalisations. Both are 0..1 unless there is evidence against that.
DetectedRanges ranges_from_trials(const TrialContext& context, const KnownRanges& known);

}  // namespace impasto::detection
