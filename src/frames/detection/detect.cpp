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

/// An output below this value is taken for logits. Its sigmoid is 12%.
constexpr double kLogitThreshold = -2;

class Detector {
 public:
  Detector(const Model& model, ModelSignature& signature, const FrameOptions& options,
           const std::optional<Device>& device)
      : signature_(signature),
        options_(options),
        context_(model, signature, options, device),
        bounds_(bounds_of(context_.index, signature.output.name)),
        is_input_known_(signature.range_source == RangeSource::Explicit || !is_float(signature.input.type)),
        is_output_known_(options.out_range || !is_float(signature.output.type)) {}

  void run() {
    if (signature_.output_kind == OutputKind::LabChroma) return detect_lab();
    if (!is_input_known_) {
      if (const auto found =
              normalization_from_preprocessing(context_.index, signature_.input.name, context_.imagenet()))
        set_input(*found, RangeSource::Constants);
    }
    attempt(&Detector::detect_stacked_output);
    if (signature_.gives_picture()) attempt(&Detector::detect_picture_ranges);
    if (signature_.gives_picture()) return attempt(&Detector::detect_stacked_input);
    attempt(&Detector::detect_input_from_layers);
    attempt(&Detector::detect_mask_kind);
  }

 private:
  /// Runs a detection step and ignores its errors. A trial that cannot run is no evidence, and the first
  /// frame reports whatever is wrong with the model.
  void attempt(void (Detector::*step)()) {
    try {
      (this->*step)();
    } catch (const Error&) {
      return;
    }
  }

  void set_input(const Normalization& normalization, RangeSource range_source) {
    signature_.input_normalization = normalization;
    signature_.range_source = range_source;
    is_input_known_ = true;
  }

  bool is_bounded_by(const Normalization& normalization) const { return spans(bounds_, normalization.range); }

  /// Detects a colouriser's ranges. One that ends in a tanh has L and chroma scaled to -1..1, as in pix2pix.
  void detect_lab() {
    if (!is_bounded_by(Normalization::symmetric())) return;
    if (!is_input_known_) set_input(Normalization::symmetric(), RangeSource::LastLayer);
    if (!is_output_known_) signature_.output_normalization = Normalization::symmetric();
  }

  /// Checks whether an output of a few channels is RGBA or several stacked images, rather than class scores.
  void detect_stacked_output() {
    constexpr std::int64_t kMaxPictures = 4;
    const std::int64_t count = signature_.selected_channels.count;
    if (signature_.output_kind != OutputKind::ClassScores ||
        (count != 4 && (count % 3 != 0 || count > 3 * kMaxPictures)))
      return;
    const std::optional<std::int64_t> first = find_stacked_picture(context_);
    if (!first) return;
    signature_.selected_channels = {signature_.selected_channels.first + *first, count == 4 ? 4 : 3};
    signature_.output_kind = OutputKind::Colour;
  }

  void detect_picture_ranges() {
    KnownRanges known{.is_explicit = signature_.range_source == RangeSource::Explicit, .bounds = bounds_};
    if (is_input_known_) known.input = signature_.input_normalization;
    for (const Normalization& normalization : {Normalization::unit(), Normalization::bytes()}) {
      if (is_bounded_by(normalization)) known.output = normalization;
    }
    if (is_output_known_) known.output = signature_.output_normalization;

    const bool is_signed = is_bounded_by(Normalization::symmetric());
    const Normalization input = known.input.value_or(
        known.output.value_or(is_signed ? Normalization::symmetric() : Normalization::unit()));
    DetectedRanges found{input,
                         known.output.value_or(is_signed ? Normalization::symmetric() : output_like(input))};
    const bool is_decided = known.input && (known.output || (is_signed && input == found.output));
    const bool runs_trials = !is_decided && is_worth_trials(known, is_signed);
    if (runs_trials) {
      signature_.output_normalization = found.output;  // This remains if the trials throw.
      found = ranges_from_trials(context_, known);
    }
    signature_.output_normalization = found.output;
    if (signature_.output_kind == OutputKind::Luma && !known.output && !found.is_confirmed &&
        found.min_value < kLogitThreshold) {
      signature_.output_kind = OutputKind::Logits;  // The model segments grey images.
      signature_.output_normalization = Normalization::unit();
      return;
    }
    if (is_input_known_) return;
    const bool is_default = found.input == Normalization::unit() && found.output == found.input;
    const RangeSource source = runs_trials ? RangeSource::Trials : RangeSource::LastLayer;
    set_input(found.input, is_default && !found.is_confirmed ? RangeSource::Default : source);
  }

  Normalization output_like(const Normalization& input) const {
    return is_float(signature_.input.type) ? input.for_colours(signature_.result_colours())
                                           : Normalization::unit();
  }

  /// Returns whether trial runs are worth their cost. They take a whole frame's time for a model with a large
  /// fixed size, and hundreds of megabytes for one with very many weights. Such models get them only if the
  /// graph suggests a range other than the default.
  bool is_worth_trials(const KnownRanges& known, bool is_signed) const {
    constexpr std::int64_t kVeryManyWeights = 10'000'000;
    const bool is_large = known.input && context_.model.info().parameter_count > kVeryManyWeights;
    if (!is_large && !context_.is_costly()) return true;
    if (is_signed) return false;
    const auto [black, white] = known.input.value_or(Normalization::unit()).extremes();
    return white - black > 16 || ends_with_large_constants(context_.index, signature_.output.name) ||
           (!known.input && context_.is_generator());
  }

  void detect_stacked_input() {
    const ImagePort& port = signature_.input;
    if (port.frames == 1 || port.time_axis || options_.stacked_frames) return;
    if (signature_.output.frames == 1 && !has_stacked_frames(context_)) signature_.unstack();
  }

  void detect_input_from_layers() {
    if (is_input_known_) return;
    if (is_bounded_by(Normalization::symmetric()))
      return set_input(Normalization::symmetric(), RangeSource::LastLayer);
    if (const std::optional<InputNormalization> found = normalization_from_activations(context_))
      set_input(found->normalization, found->range_source);
  }

  /// Classifies a one-channel output as a probability, a line drawing, logits or depth. Only logits go far
  /// below zero.
  void detect_mask_kind() {
    if (signature_.output_kind != OutputKind::Mask || is_output_known_ ||
        (bounds_.low >= 0 && bounds_.high <= 1))
      return;
    for (const Normalization& normalization : {Normalization::symmetric(), Normalization::bytes()}) {
      if (is_bounded_by(normalization)) return void(signature_.output_normalization = normalization);
    }
    signature_.output_kind = OutputKind::Depth;
    if (bounds_.low >= 0) return;
    TrialRunner trial(context_);
    const double min_value =
        std::ranges::min(trial.run(trial.picture(), signature_.input_normalization)[0].values);
    if (min_value < (options_.mask_as_alpha ? -2 * kMaskSlack : kLogitThreshold))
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
