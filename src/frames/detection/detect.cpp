#include "frames/detection/detect.h"

#include <algorithm>

#include "base/elements.h"
#include "frames/detection/activations.h"
#include "frames/detection/behaviour.h"
#include "frames/detection/bounds.h"
#include "frames/detection/picture_trials.h"
#include "frames/detection/preprocessing.h"
#include "frames/detection/structure.h"
#include "impasto/error.h"

namespace impasto {
namespace detection {
namespace {

/// Only logits reach below this: the probability of 12%.
constexpr double kLogit = -2;

class Detector {
 public:
  Detector(const Model& model, ModelSignature& signature, const FrameOptions& options,
           const std::optional<Device>& device)
      : signature_(signature),
        options_(options),
        context_(model, signature, options, device),
        bounds_(bounds_of(context_.index, signature.output.name)),
        is_input_known_(signature.evidence == Evidence::Stated || !is_float(signature.input.type)),
        is_output_known_(options.out_range || !is_float(signature.output.type)) {}

  void run() {
    if (signature_.output_kind == OutputKind::LabChroma) return settle_lab();
    if (!is_input_known_) {
      if (const auto found =
              convention_from_preprocessing(context_.index, signature_.input.name, context_.imagenet()))
        take_input(*found, Evidence::Constants);
    }
    attempt(&Detector::look_for_stacked_pictures);
    if (signature_.gives_picture()) attempt(&Detector::settle_picture);
    if (signature_.gives_picture()) return attempt(&Detector::settle_stacked_input);
    attempt(&Detector::settle_input_of_map);
    attempt(&Detector::settle_mask);
  }

 private:
  /// A trial that cannot run is no evidence. Whatever is wrong with the model, its first frame reports.
  void attempt(void (Detector::*step)()) {
    try {
      (this->*step)();
    } catch (const Error&) {
      return;
    }
  }

  void take_input(const Convention& convention, Evidence evidence) {
    signature_.input_values = convention;
    signature_.evidence = evidence;
    is_input_known_ = true;
  }

  bool is_bounded_by(const Convention& convention) const { return spans(bounds_, convention.range); }

  /// A colouriser that ends in a tanh has L and chroma scaled to -1..1, as in pix2pix.
  void settle_lab() {
    if (!is_bounded_by(Convention::symmetric())) return;
    if (!is_input_known_) take_input(Convention::symmetric(), Evidence::LastLayer);
    if (!is_output_known_) signature_.output_values = Convention::symmetric();
  }

  /// A few channels may be a picture with its alpha, or several pictures, and not the scores of classes.
  void look_for_stacked_pictures() {
    constexpr std::int64_t kMaxPictures = 4;
    const std::int64_t count = signature_.shown.count;
    if (signature_.output_kind != OutputKind::ClassScores ||
        (count != 4 && (count % 3 != 0 || count > 3 * kMaxPictures)))
      return;
    const std::optional<std::int64_t> first = find_stacked_picture(context_);
    if (!first) return;
    signature_.shown = {signature_.shown.first + *first, count == 4 ? 4 : 3};
    signature_.output_kind = OutputKind::Colour;
  }

  void settle_picture() {
    Premises premises{.is_stated = signature_.evidence == Evidence::Stated, .bounds = bounds_};
    if (is_input_known_) premises.input = signature_.input_values;
    for (const Convention& convention : {Convention::unit(), Convention::bytes()}) {
      if (is_bounded_by(convention)) premises.output = convention;
    }
    if (is_output_known_) premises.output = signature_.output_values;

    const bool is_signed = is_bounded_by(Convention::symmetric());
    const Convention input = premises.input.value_or(
        premises.output.value_or(is_signed ? Convention::symmetric() : Convention::unit()));
    Conventions found{input, premises.output.value_or(is_signed ? Convention::symmetric() : as_fed(input))};
    const bool is_settled = premises.input && (premises.output || (is_signed && input == found.output));
    const bool runs_trials = !is_settled && is_worth_trials(premises, is_signed);
    if (runs_trials) {
      signature_.output_values = found.output;  // It stands if the trials cannot run.
      found = conventions_from_trials(context_, premises);
    }
    signature_.output_values = found.output;
    if (signature_.output_kind == OutputKind::Luma && !premises.output && !found.is_confirmed &&
        found.lowest < kLogit) {
      signature_.output_kind = OutputKind::Logits;  // A segmenter of grey pictures.
      signature_.output_values = Convention::unit();
      return;
    }
    if (is_input_known_) return;
    const bool is_default = found.input == Convention::unit() && found.output == found.input;
    const Evidence source = runs_trials ? Evidence::Trials : Evidence::LastLayer;
    take_input(found.input, is_default && !found.is_confirmed ? Evidence::None : source);
  }

  Convention as_fed(const Convention& input) const {
    return is_float(signature_.input.type) ? input.for_colours(signature_.result_colours())
                                           : Convention::unit();
  }

  /// Trials take a whole frame's time for a model of one large size, and hundreds of megabytes for one of
  /// very many weights. There the graph must raise a doubt.
  bool is_worth_trials(const Premises& premises, bool is_signed) const {
    constexpr std::int64_t kVeryManyWeights = 10'000'000;
    const bool is_large = premises.input && context_.model.info().parameter_count > kVeryManyWeights;
    if (!is_large && !context_.is_costly()) return true;
    if (is_signed) return false;
    const auto [black, white] = premises.input.value_or(Convention::unit()).extremes();
    return white - black > 16 || ends_with_large_constants(context_.index, signature_.output.name) ||
           (!premises.input && context_.is_generator());
  }

  void settle_stacked_input() {
    const Port& port = signature_.input;
    if (port.frames == 1 || port.time_axis || options_.stacked_frames) return;
    if (signature_.output.frames == 1 && !stacks_frames(context_)) signature_.unstack();
  }

  void settle_input_of_map() {
    if (is_input_known_) return;
    if (is_bounded_by(Convention::symmetric()))
      return take_input(Convention::symmetric(), Evidence::LastLayer);
    if (const std::optional<Finding> found = convention_from_activations(context_))
      take_input(found->convention, found->evidence);
  }

  /// One channel is a probability, a drawing, logits or a depth. Only logits go far below zero.
  void settle_mask() {
    if (signature_.output_kind != OutputKind::Mask || is_output_known_ ||
        (bounds_.low >= 0 && bounds_.high <= 1))
      return;
    for (const Convention& convention : {Convention::symmetric(), Convention::bytes()}) {
      if (is_bounded_by(convention)) return void(signature_.output_values = convention);
    }
    signature_.output_kind = OutputKind::Depth;
    if (bounds_.low >= 0) return;
    Trial trial(context_);
    const double lowest = std::ranges::min(trial.run(trial.picture(), signature_.input_values)[0].values);
    if (lowest < (options_.mask_as_alpha ? -2 * kMaskSlack : kLogit))
      signature_.output_kind = OutputKind::Logits;
  }

  ModelSignature& signature_;
  const FrameOptions& options_;
  TrialContext context_;
  ValueRange bounds_;
  bool is_input_known_;
  bool is_output_known_;
};

}  // namespace
}  // namespace detection

ModelSignature detect_signature(const Model& model, const FrameOptions& options,
                                const std::optional<Device>& device) {
  ModelSignature signature = infer_signature(model, options);
  detection::Detector(model, signature, options, device).run();
  return signature;
}

}  // namespace impasto
