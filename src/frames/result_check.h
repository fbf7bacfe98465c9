// Checks from a few statistics of each frame whether the model's output is plausible.
#pragma once

#include <optional>
#include <span>

#include "frames/stages/stages.h"

namespace impasto {

/// The statistics of one model's output for one frame. Those that were not computed are 0.
struct OutputStats {
  double mean = 0;
  double min = 0;
  double max = 0;
  bool had_non_finite = false;
};

/// Splits a frame's statistics among its models. Those of each model start with its mean.
std::vector<OutputStats> stats_by_model(std::span<const Statistic> statistics, std::span<const float> values);

/// Validates `OutputStats`. It copies what it needs from its arguments, since a fence may use it after the
/// session is destroyed.
class ResultCheck {
 public:
  /// `has_feedback` disables the range check in `validate`, since a feedback loop may diverge on purpose.
  ResultCheck(const ModelSignature& signature, const FrameOptions& options, const PixelFormat& frame,
              bool has_feedback);

  /// Throws if the output contains NaN or infinity, or would be nearly all black or white because it is
  /// interpreted in the wrong range.
  void validate(const OutputStats& stats) const;
  /// Returns a note if a depth map is min-max normalised, or if the output leaves its range by too little for
  /// `validate` to throw.
  std::optional<Note> range_warning(const OutputStats& stats) const;

 private:
  /// Returns the output's mean, with black at 0 and white at 1.
  double brightness(const OutputStats& stats) const;
  Note out_of_range(const OutputStats& stats) const;

  OutputKind output_kind_;
  ValueRange range_;
  /// Whether the frame is a render, whose light has no bound, and whose other layers are no colours at all.
  bool is_unbounded_;
  bool is_input_suspect_;                ///< Whether the input's range is as uncertain as the output's.
  std::optional<ValueRange> plausible_;  ///< The plausible range of `brightness`, if it is checked.
  std::string defaults_;                 ///< The suffix for error messages, from `describe_defaults`.
};

}  // namespace impasto
