#include "frames/detection/picture_trials.h"

#include <algorithm>
#include <cmath>

#include "frames/detection/bounds.h"
#include "frames/detection/structure.h"

namespace impasto::detection {
namespace {

/// A restorer's result is within this of the picture, as a root mean square with white at 1.
constexpr double kFaithful = 0.1;
/// The result of a style or a filter still has this correlation with the picture.
constexpr double kRecognisable = 0.5;

/// How a result looks when it is read in some convention.
struct Reading {
  Reading(const Image& result, const Image& picture, Convention read_as) : convention(std::move(read_as)) {
    constexpr double kBelowBlack = -0.15;  // Sharpening overshoots by less.
    constexpr double kShadow = 0.3;
    Image seen = result.mapped(convention.encoding(result.channels).inverse()).mapped(1 / kWhite);
    mean = Moments(seen.values).mean;
    error = distance(seen, picture);
    distortion = 1 - correlation(seen, picture);
    lowest = std::ranges::min(seen.values);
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
    likeness = correlation(seen, picture);
  }

  /// Low-light models overshoot white on a bright picture, so only what is left of its contrast counts.
  bool is_picture() const { return undershoot < 0.1 && contrast > 0.03 && mean > 0.02 && mean < 4; }
  bool is_well_exposed() const { return is_picture() && contrast > 0.08 && mean < 1; }
  bool shows_picture() const { return is_picture() && likeness > kRecognisable; }
  /// Styles change the brightness and the contrast, but less than a wrong convention does. Few pictures come
  /// out with a mean taken off, so those conventions must fit better to win.
  double misfit() const {
    return std::abs(mean - kPhotoMean) + std::abs(std::log(std::max(contrast, 0.01) / kPhotoDeviation)) / 4 +
           undershoot + (convention.mean.empty() ? 0 : 0.2);
  }

  Convention convention;
  double mean = 0;
  double lowest = 0;
  double undershoot = 0;    ///< The share of the values that lie far below black.
  double error = 0;         ///< The distance from the picture.
  double distortion = 0;    ///< One less the correlation with it: 0 for any linear tone curve.
  double shadow_error = 0;  ///< The mean error where the picture is dark.
  double contrast = 0;      ///< The standard deviation, once it is clamped to 0..1.
  double likeness = 0;      ///< The correlation with the picture, likewise.
};

struct Outcome {
  Conventions conventions() const {
    return {input, reading.convention, reading.shows_picture(), reading.lowest};
  }
  bool comes_out_as_fed() const { return reading.convention.for_colours(1) == input.for_colours(1); }

  Convention input;
  Reading reading;
};

double width_of(const Convention& convention) {
  return convention.extremes().high - convention.extremes().low;
}

class Search {
 public:
  Search(const TrialContext& context, const Premises& premises)
      : context_(context),
        premises_(premises),
        is_signed_(spans(premises.bounds, Convention::symmetric().range)),
        is_untrained_(looks_untrained(context.index)),
        trial_(context),
        picture_(trial_.shown(trial_.picture()).interior()) {}

  Outcome best() {
    Outcome plain = feed(premises_.input.value_or(Convention::unit()));
    if (premises_.input) return plain;
    if (is_signed_) return behind_tanh(plain);
    if (!plain.comes_out_as_fed()) return plain.reading.error < kFaithful ? plain : likeliest(plain);
    if (is_untrained_) return plain;
    if (plain.reading.shows_picture()) return challenged(plain);
    // 0..1 gives no likeness of the picture, and another convention wins only if it clearly does.
    const Outcome other = likeliest(plain);
    const bool is_clear = other.reading.error < kFaithful ||
                          other.reading.likeness > std::max(0.7, plain.reading.likeness + 0.3);
    return is_clear && other.reading.is_well_exposed() ? other : plain;
  }

 private:
  std::vector<Convention> usual(std::int64_t colours) const {
    return {Convention::unit(), Convention::symmetric(), Convention::bytes(),
            Convention::imagenet(colours, context_.options.bgr.value_or(false)), Convention::centred_bytes()};
  }

  Outcome feed(const Convention& input) {
    return {input, read(trial_.run(trial_.picture(), input)[0].interior(), input)};
  }

  /// A result is read as its input was fed, unless that gives no picture, or another way gives the picture
  /// back.
  Reading read(const Image& result, const Convention& input) const {
    if (premises_.output) return {result, picture_, *premises_.output};
    if (is_signed_ && std::ranges::min(result.values) < -0.2)
      return {result, picture_, Convention::symmetric()};
    const Reading as_fed(result, picture_, input.for_colours(result.channels));
    // A bold style keeps little likeness, and an untrained network has as much by chance.
    const double least_likeness = is_untrained_ ? 0.8 : 0.25;
    std::optional<Reading> best;
    for (const Convention& convention : usual(result.channels)) {
      const Reading other(result, picture_, convention);
      // A factor of 255 leaves no doubt, even where the result does not resemble the picture.
      const double ratio = width_of(convention) / width_of(input);
      const bool mends_scale = other.undershoot < 0.1 && other.mean > 0.08 && other.mean < 1.1 &&
                               convention.mean.empty() && (ratio > 50 ? as_fed.mean > 4 : ratio < 0.02);
      const bool is_better =
          as_fed.is_picture() ? !premises_.is_stated && other.error < std::min(kFaithful, 0.4 * as_fed.error)
                              : mends_scale || (other.is_well_exposed() && other.likeness > least_likeness);
      if (is_better && (!best || other.misfit() < best->misfit())) best = other;
    }
    return best.value_or(as_fed);
  }

  /// A tanh nearly always means -1..1 on both sides. A few models in 0..1 never use its negative half.
  Outcome behind_tanh(const Outcome& plain) {
    const Outcome symmetric = feed(Convention::symmetric());
    if (plain.reading.error < std::min(kFaithful, symmetric.reading.error / 2)) return plain;
    return plain.comes_out_as_fed() && symmetric.reading.lowest > 0.4 ? plain : symmetric;
  }

  /// Tries the other inputs. An instance norm makes them all alike, but most models are fed as they come out.
  Outcome likeliest(const Outcome& plain) {
    const auto cost = [](const Outcome& outcome) {
      const Reading& reading = outcome.reading;
      return (reading.is_picture() ? 0 : 10) + (outcome.comes_out_as_fed() ? 0 : 0.3) + reading.misfit() +
             std::min(reading.error, 0.3) - reading.likeness;
    };
    Outcome best = plain;
    for (const Convention& input : usual(context_.signature.colours)) {
      const bool is_suggested = input.for_colours(1) == plain.reading.convention.for_colours(1);
      const bool is_rare =
          input == Convention::centred_bytes() || (!input.mean.empty() && context_.is_costly());
      if (input == plain.input || (!is_suggested && (is_rare || is_untrained_))) continue;
      const Outcome other = feed(input);
      if ((other.comes_out_as_fed() || premises_.output) && cost(other) < cost(best)) best = other;
    }
    return best;
  }

  /// A generator in -1..1 takes 0..1 for a pale picture, and gives a pale one back. It gives itself away by
  /// drawing the picture better with negative numbers, which no other model has learnt to. That proves
  /// nothing of a restorer, or where a skip connection carries them.
  Outcome challenged(const Outcome& plain) {
    constexpr double kClearGain = 0.8;
    const ModelSignature& signature = context_.signature;
    const Reading& before = plain.reading;
    if (premises_.output || before.distortion < 1e-3 ||
        has_global_skip(context_.index, signature.input.name, signature.output.name) ||
        (before.error < kFaithful / 2 && !context_.is_generator()))
      return plain;
    const Outcome symmetric = feed(Convention::symmetric());
    const Reading& after = symmetric.reading;
    const bool wins = symmetric.comes_out_as_fed() && after.shadow_error < kFaithful &&
                      after.error < kClearGain * before.error &&
                      after.distortion < kClearGain * before.distortion;
    return wins ? symmetric : plain;
  }

  const TrialContext& context_;
  const Premises& premises_;
  bool is_signed_;  ///< Whether the output ends in a tanh or the like.
  bool is_untrained_;
  Trial trial_;
  Image picture_;  ///< The part of the test picture that results are compared with.
};

}  // namespace

Conventions conventions_from_trials(const TrialContext& context, const Premises& premises) {
  return Search(context, premises).best().conventions();
}

}  // namespace impasto::detection
