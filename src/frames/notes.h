#pragma once

#include <optional>
#include <vector>

#include "frames/wrapper.h"

namespace impasto {

/// What the user should know of how such frames reach the model, and of how its result is read.
std::vector<Note> explain(const ModelInfo& model, const Anatomy& anatomy, const FrameOptions& options,
                          const Formats& formats, const Fit& fit);

/// The measures of one frame. Those that were not taken are 0.
struct Findings {
  Findings(std::span<const Measure> measures, std::span<const float> values);

  double mean = 0;
  double lowest = 0;
  double highest = 0;
  bool had_damage = false;
};

/// A warning, if the result does not lie in the range in which it is read.
std::optional<Note> doubt_range(const Anatomy& anatomy, const FrameOptions& options,
                                const Findings& findings);

}  // namespace impasto
