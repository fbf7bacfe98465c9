#include "frames/detection/picture_trials.h"

#include <algorithm>
#include <cmath>

#include "frames/detection/bounds.h"
#include "frames/detection/structure.h"

namespace impasto::detection {
namespace {

/// A restoration model's result is within this RMS error of its input, with white at 1.
constexpr double kMaxRestorationError = 0.1;
/// A model that only passes its input through stays within this RMS error.
constexpr double kMaxRoundingError = 1e-4;
/// No model brightens the test image beyond this mean.
constexpr double kMaxMean = 4;
/// The result of style transfer or a filter still has this correlation with its input.
constexpr double kMinSimilarity = 0.5;

/// The statistics of a model's output when it is decoded with one candidate normalisation.
struct DecodedOutput {
  DecodedOutput(const HostImage& result, const HostImage& picture, Normalization candidate)
      : normalization(std::move(candidate)) {
    constexpr double kBelowBlack = -0.15;  // Sharpening undershoots by less.
    constexpr double kShadow = 0.3;
    HostImage seen = result.mapped(normalization.encoding(result.channels).inverse()).mapped(1 / kWhite);
    mean = Moments(seen.values).mean;
    error = distance(seen, picture);
    distortion = 1 - correlation(seen, picture);
    min_value = std::ranges::min(seen.values);
    undershoot =
        static_cast<double>(std::ranges::count_if(seen.values, [](float v) { return v < kBelowBlack; })) /
        static_cast<double>(seen.values.size());
    double shadows = 1;
    for (std::size_t i = 0; i < seen.values.size(); ++i) {
      const float wanted = picture.values[i % picture.values.size()];
      if (wanted < kShadow) shadow_error += (std::abs(seen.values[i] - wanted) - shadow_error) / shadows++;
      seen.values[i] = std::clamp(seen.values[i], 0.0F, 1.0F);
    }
    contrast = std::sqrt(Moments(seen.values).variance);
    similarity = correlation(seen, picture);
  }

  /// Returns whether the output is a plausible image. Low-light models overshoot white on a bright input, so
  /// the test relies on the contrast that remains after clamping.
  bool is_picture() const { return undershoot < 0.1 && contrast > 0.03 && mean > 0.02 && mean < kMaxMean; }
  bool is_well_exposed() const { return is_picture() && contrast > 0.08 && mean < 1; }
  bool shows_picture() const { return is_picture() && similarity > kMinSimilarity; }
  /// Returns how far the statistics are from those of a photo. Style transfer changes brightness and
  /// contrast, but less than a wrong normalisation does. Few models output mean-subtracted images, so those
  /// normalisations are penalised.
  double photo_distance() const {
    return std::abs(mean - kPhotoMean) + std::abs(std::log(std::max(contrast, 0.01) / kPhotoDeviation)) / 4 +
           undershoot + (normalization.mean.empty() ? 0 : 0.2);
  }

  Normalization normalization;
  double mean = 0;
  double min_value = 0;
  double undershoot = 0;  ///< The fraction of the values that lie far below black.
  double error = 0;       ///< The RMS difference from the test image.
  /// 1 minus the correlation with the test image, which is 0 for any rising linear tone curve.
  double distortion = 0;
  double shadow_error = 0;  ///< The mean absolute error where the test image is dark.
  double contrast = 0;      ///< The standard deviation after clamping to 0..1.
  double similarity = 0;    ///< The correlation with the test image after clamping to 0..1.
};

struct TrialOutcome {
  DetectedRanges ranges() const {
    return {input, decoded.normalization, decoded.shows_picture(), decoded.min_value};
  }
  bool output_matches_input() const { return decoded.normalization.for_colours(1) == input.for_colours(1); }

  Normalization input;
  DecodedOutput decoded;
};

double width_of(const Normalization& normalization) {
  return normalization.extremes().high - normalization.extremes().low;
}

class RangeSearch {
 public:
  RangeSearch(const TrialContext& context, const KnownRanges& known, Controls controls)
      : context_(context),
        known_(known),
        is_signed_(spans(known.bounds, Normalization::symmetric().range)),
        is_untrained_(looks_untrained(context.index)),
        trial_(context, controls),
        picture_(trial_.crop_margin(trial_.picture()).interior()) {}

  /// Returns whether the result for 0..1 is far brighter than white.
  bool overshoots() {
    const HostImage result = trial_.run(trial_.picture(), Normalization::unit())[0].interior();
    return DecodedOutput(result, picture_, Normalization::unit()).mean >= kMaxMean;
  }

  TrialOutcome best() {
    TrialOutcome baseline = run_with(known_.input.value_or(Normalization::unit()));
    if (known_.input) return baseline;
    if (is_signed_) return best_for_tanh(baseline);
    if (!baseline.output_matches_input())
      return baseline.decoded.error < kMaxRestorationError ? baseline : best_alternative(baseline);
    if (is_untrained_) return baseline;
    if (baseline.decoded.shows_picture()) return test_symmetric(baseline);
    // The result for 0..1 does not resemble the test image. Another normalisation wins only if its result
    // clearly does.
    const TrialOutcome other = best_alternative(baseline);
    const bool is_clear = other.decoded.error < kMaxRestorationError ||
                          other.decoded.similarity > std::max(0.7, baseline.decoded.similarity + 0.3);
    return is_clear && other.decoded.is_well_exposed() ? other : baseline;
  }

 private:
  std::vector<Normalization> candidates(std::int64_t colours) const {
    return {Normalization::unit(), Normalization::symmetric(), Normalization::bytes(),
            Normalization::imagenet(colours, context_.options.bgr.value_or(false)),
            Normalization::centred_bytes()};
  }

  TrialOutcome run_with(const Normalization& input) {
    return {input, decode(trial_.run(trial_.picture(), input)[0].interior(), input)};
  }

  /// Decodes an output with the input's normalisation, unless that yields no plausible image, or another
  /// normalisation reproduces the test image.
  DecodedOutput decode(const HostImage& result, const Normalization& input) const {
    if (known_.output) return {result, picture_, *known_.output};
    if (is_signed_ && std::ranges::min(result.values) < -0.2)
      return {result, picture_, Normalization::symmetric()};
    const DecodedOutput as_input(result, picture_, input.for_colours(result.channels));
    // A strong style retains little correlation, and an untrained network reaches as much by chance.
    const double min_similarity = is_untrained_ ? 0.8 : 0.25;
    std::optional<DecodedOutput> best;
    for (const Normalization& normalization : candidates(result.channels)) {
      const DecodedOutput other(result, picture_, normalization);
      // A scale that is off by a factor of 255 is conclusive, even if the result does not resemble the test
      // image.
      const double ratio = width_of(normalization) / width_of(input);
      const bool fixes_scale = other.undershoot < 0.1 && other.mean > 0.08 && other.mean < 1.1 &&
                               normalization.mean.empty() &&
                               (ratio > 50 ? as_input.mean > kMaxMean : ratio < 0.02);
      const bool is_better =
          as_input.is_picture()
              ? !known_.is_explicit && other.error < std::min(kMaxRestorationError, 0.4 * as_input.error)
              : fixes_scale || (other.is_well_exposed() && other.similarity > min_similarity);
      if (is_better && (!best || other.photo_distance() < best->photo_distance())) best = other;
    }
    return best.value_or(as_input);
  }

  /// Decides for a model that ends in a tanh, which nearly always means -1..1 for both input and output. A
  /// few models in 0..1 never use its negative half.
  TrialOutcome best_for_tanh(const TrialOutcome& baseline) {
    const TrialOutcome symmetric = run_with(Normalization::symmetric());
    if (baseline.decoded.error < std::min(kMaxRestorationError, symmetric.decoded.error / 2)) return baseline;
    return baseline.output_matches_input() && symmetric.decoded.min_value > 0.4 ? baseline : symmetric;
  }

  /// Tries the other input normalisations and returns the best. An instance norm makes all of them yield the
  /// same output, so the cost favours an input that matches the output, as in most models.
  TrialOutcome best_alternative(const TrialOutcome& baseline) {
    const auto cost = [](const TrialOutcome& outcome) {
      const DecodedOutput& decoded = outcome.decoded;
      return (decoded.is_picture() ? 0 : 10) + (outcome.output_matches_input() ? 0 : 0.3) +
             decoded.photo_distance() + std::min(decoded.error, 0.3) - decoded.similarity;
    };
    TrialOutcome best = baseline;
    for (const Normalization& input : candidates(context_.signature.colours)) {
      const bool is_suggested = input.for_colours(1) == baseline.decoded.normalization.for_colours(1);
      const bool is_rare =
          input == Normalization::centred_bytes() || (!input.mean.empty() && context_.is_costly());
      if (input == baseline.input || (!is_suggested && (is_rare || is_untrained_))) continue;
      const TrialOutcome other = run_with(input);
      if ((other.output_matches_input() || known_.output) && cost(other) < cost(best)) best = other;
    }
    return best;
  }

  /// Tests -1..1 for a model that already works in 0..1. A generator trained on -1..1 sees 0..1 as a pale
  /// image, and returns a pale image. It is recognised by reproducing the test image better in -1..1, since
  /// other models have not learnt to handle negative inputs. The test is inconclusive for a restoration
  /// model, or if a global skip connection passes the negative values through.
  TrialOutcome test_symmetric(const TrialOutcome& baseline) {
    constexpr double kClearGain = 0.8;
    const ModelSignature& signature = context_.signature;
    const DecodedOutput& before = baseline.decoded;
    if (known_.output || before.distortion < 1e-3 ||
        has_global_skip(context_.index, signature.input.name, signature.output.name) ||
        (before.error < kMaxRestorationError / 2 && !context_.is_generator()))
      return baseline;
    const TrialOutcome symmetric = run_with(Normalization::symmetric());
    const DecodedOutput& after = symmetric.decoded;
    const bool wins = symmetric.output_matches_input() && after.shadow_error < kMaxRestorationError &&
                      after.error < kClearGain * before.error &&
                      after.distortion < kClearGain * before.distortion;
    return wins ? symmetric : baseline;
  }

  const TrialContext& context_;
  const KnownRanges& known_;
  bool is_signed_;  ///< Whether the output is bounded by -1..1, as after a tanh.
  bool is_untrained_;
  TrialRunner trial_;
  HostImage picture_;  ///< The part of the test image that results are compared with.
};

}  // namespace

DetectedRanges ranges_from_trials(const TrialContext& context, const KnownRanges& known) {
  const TrialOutcome outcome = RangeSearch(context, known, Controls::AsGiven).best();
  // With an empty mask or a strength of 0, a model may return its input in any range. Both can change later.
  const bool is_bypassed = outcome.output_matches_input() && outcome.decoded.error < kMaxRoundingError;
  if (known.input || !is_bypassed || !context.has_idle_controls()) return outcome.ranges();
  RangeSearch engaged(context, known, Controls::Engaged);
  // What fills a hole need not resemble the test image, so only a wrong scale counts against the first
  // outcome.
  return context.has_mask() && !engaged.overshoots() ? outcome.ranges() : engaged.best().ranges();
}

}  // namespace impasto::detection
