// Finds the conventions of a model that gives a picture, from what it makes of the test picture.
#pragma once

#include <optional>

#include "frames/detection/trial.h"

namespace impasto::detection {

/// What is known before any trial.
struct Premises {
  std::optional<Convention> input;
  std::optional<Convention> output;
  /// Whether the user has stated the input. The result is then read in the same way unless that cannot be.
  bool is_stated = false;
  ValueRange bounds;  ///< Those of the output; see `bounds_of`.
};

struct Conventions {
  Convention input;
  Convention output;
  bool is_confirmed = false;  ///< Whether a trial gave a picture in them.
  double lowest = 0;          ///< The lowest value of that trial's result, with black at 0 and white at 1.
};

/// The answer is 0..1 on both sides unless there is evidence against that.
Conventions conventions_from_trials(const TrialContext& context, const Premises& premises);

}  // namespace impasto::detection
