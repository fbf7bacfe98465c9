#include "frames/result_check.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/texture.h"

namespace impasto {

std::vector<OutputStats> stats_by_model(std::span<const Statistic> statistics,
                                        std::span<const float> values) {
  std::vector<OutputStats> models;
  bool had_non_finite = false;
  for (std::size_t i = 0; i < statistics.size(); ++i) {
    switch (statistics[i]) {
      case Statistic::Mean: models.push_back({.mean = values[i], .had_non_finite = had_non_finite}); break;
      case Statistic::Min: models.back().min = values[i]; break;
      case Statistic::Max: models.back().max = values[i]; break;
      case Statistic::NonFinite: had_non_finite = had_non_finite || values[i] > 0; break;
    }
  }
  return models;
}

ResultCheck::ResultCheck(const ModelSignature& signature, const FrameOptions& options,
                         const PixelFormat& frame, bool has_feedback)
    : output_kind_(signature.output_kind),
      range_(signature.output_normalization.extremes()),
      is_unbounded_(holds_floats(frame) && frame.linear),
      is_input_suspect_(signature.restores_picture() && !is_unbounded_ &&
                        signature.range_source != RangeSource::Explicit && !options.out_range),
      defaults_(describe_defaults(signature.extras)) {
  // A low-light model may double a white frame, and a float frame may itself be far brighter than white.
  if (signature.restores_picture() && !has_feedback) plausible_ = {-0.5, holds_floats(frame) ? 32.0 : 3.0};
}

double ResultCheck::brightness(const OutputStats& stats) const {
  const bool has_range = output_kind_ == OutputKind::Colour || output_kind_ == OutputKind::Luma ||
                         output_kind_ == OutputKind::Mask;
  return has_range && !is_unbounded_ ? (stats.mean - range_.low) / (range_.high - range_.low) : 0;
}

Note ResultCheck::out_of_range(const OutputStats& stats) const {
  const double mean = stats.mean;
  const char* suggestion = mean > 1 && mean <= 255  ? "0..255"
                           : mean < 0 && mean >= -1 ? "-1..1"
                                                    : "another range";
  return {fmt::format("the result's mean is {:.3g}, outside the expected {:.3g}..{:.3g}: the model may {} {}",
                      mean, range_.low, range_.high, is_input_suspect_ ? "work in" : "give", suggestion),
          is_input_suspect_ ? "range" : "out_range"};
}

void ResultCheck::validate(const OutputStats& stats) const {
  if (!std::isfinite(stats.mean))
    fail("the model's result holds NaN or infinity; check the range of values that it takes{}", defaults_);
  if (!plausible_ || (brightness(stats) > plausible_->low && brightness(stats) < plausible_->high)) return;
  fail("{}; say so with the option {}{}", out_of_range(stats).text,
       is_input_suspect_ ? "range (--range)" : "out_range (--out-range)", defaults_);
}

std::optional<Note> ResultCheck::range_warning(const OutputStats& stats) const {
  constexpr double kFarBelowBlack = -0.7;  // No sharpening undershoots this far.
  // A network may overshoot by this fraction of the range on a black or white frame.
  constexpr double kSlack = 0.1;
  const auto [mean, min, max, had_non_finite] = stats;
  if (output_kind_ == OutputKind::Depth && (min < -kMaskSlack || max > 1 + kMaskSlack)) {
    return Note{
        fmt::format(
            "the result lies in {:.3g}..{:.3g}, as a depth may, so that is stretched from black to white",
            min, max),
        "out_range"};
  }
  if (brightness(stats) <= -kSlack || brightness(stats) >= 1 + kSlack) return out_of_range(stats);
  if (!is_input_suspect_ || range_ != Normalization::unit().range || min > kFarBelowBlack ||
      min < -1 - kSlack)
    return std::nullopt;
  return Note{
      fmt::format("the result goes down to {:.3g}, far below the expected 0..1: the model may work in -1..1",
                  min),
      "range"};
}

}  // namespace impasto
