// Tells from a few measures of each result whether it can be right.
#pragma once

#include <optional>
#include <span>

#include "frames/stages/stages.h"

namespace impasto {

/// The measures of one frame. Those that were not taken are 0.
struct OutputStats {
  OutputStats(std::span<const Statistic> statistics, std::span<const float> values);

  double mean = 0;
  double lowest = 0;
  double highest = 0;
  bool had_non_finite = false;
};

/// It keeps what it needs of its arguments, since a fence may use it after its session has gone.
class ResultCheck {
 public:
  /// `has_feedback` turns the check of the range off, since feedback may run away on purpose.
  ResultCheck(const ModelSignature& signature, const FrameOptions& options, const PixelFormat& frame,
              bool has_feedback);

  /// Throws if the result holds NaN or infinity, or would be nearly all black or white because it is read in
  /// the wrong range.
  void require_sound(const OutputStats& stats) const;
  /// Gives a note if the result is stretched, or strays from its range by less than that.
  std::optional<Note> remark(const OutputStats& stats) const;

 private:
  /// Gives the mean with black at 0 and white at 1.
  double brightness(const OutputStats& stats) const;
  Note out_of_range(const OutputStats& stats) const;

  OutputKind output_kind_;
  ValueRange range_;
  bool blames_input_;  ///< Whether the range of the input is as open to doubt as that of the result.
  std::optional<ValueRange> possible_;  ///< The brightness of a picture that can be right.
  std::string defaults_;                ///< See `defaults_in`.
};

}  // namespace impasto
