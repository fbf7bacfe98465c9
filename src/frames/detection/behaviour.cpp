#include "frames/detection/behaviour.h"

#include <algorithm>
#include <cmath>

namespace impasto::detection {
namespace {

/// Runs the model and returns its result with black at 0 and white at 1.
HostImage decoded_result(TrialRunner& trial, const ModelSignature& signature, const HostImage& picture) {
  const HostImage result = trial.run(picture, signature.input_normalization)[0];
  return result.mapped(signature.output_normalization.encoding(result.channels).inverse()).mapped(1 / kWhite);
}

/// Returns the fraction of a perturbation in one frame of a static scene that reaches the result.
double frame_contribution(TrialRunner& trial, const ModelSignature& signature, const HostImage& still_result,
                          int frame) {
  constexpr double kChange = 0.2;
  const HostImage& picture = trial.picture();
  const HostImage pattern = test_picture(picture.size, picture.channels, 1);
  HostImage frames{signature.frame_count() * picture.channels, picture.size};
  for (int index = 0; index < signature.frame_count(); ++index) {
    for (std::size_t i = 0; i < picture.values.size(); ++i) {
      const double change = index == frame ? kChange * (pattern.values[i] - kPhotoMean) : 0;
      frames.values.push_back(static_cast<float>(picture.values[i] + change));
    }
  }
  const HostImage result = decoded_result(trial, signature, frames);
  const HostImage cause = trial.crop_margin(pattern);
  return (covariance(result.plane(0), cause.plane(0)) - covariance(still_result.plane(0), cause.plane(0))) /
         (kChange * Moments(cause.plane(0)).variance);
}

/// Returns whether the model agrees on two crops that overlap by half, as neighbouring tiles do. The halves
/// that they do not share differ in brightness.
bool tiles_agree(const TrialContext& context) {
  // Blending hides differences up to this fraction of the result's standard deviation.
  constexpr double kTolerance = 0.25;
  constexpr std::int64_t kMaxStride = 16;
  TrialRunner trial(context);
  const auto [width, height] = trial.picture().size;
  const std::int64_t shift = width >= 4 * kMaxStride ? width / 2 / kMaxStride * kMaxStride : width / 2;
  HostImage scene = test_picture({width + shift, height}, trial.picture().channels);
  for (std::size_t i = 0; i < scene.values.size(); ++i) {
    if (static_cast<std::int64_t>(i) % scene.size.width >= width) scene.values[i] *= 0.5F;
  }
  const HostImage left = decoded_result(trial, context.signature, scene.cropped({}, {width, height}));
  const HostImage right =
      decoded_result(trial, context.signature, scene.cropped({shift, 0}, {width, height}));
  if (left.size.width <= shift) return false;
  const Size shared{left.size.width - shift, left.size.height};
  const HostImage seen = left.cropped({shift, 0}, shared).interior();
  return distance(seen, right.cropped({}, shared).interior()) <=
         kTolerance * std::sqrt(Moments(seen.values).variance);
}

}  // namespace

bool has_stacked_frames(const TrialContext& context) {
  constexpr double kMinContribution = 0.2;
  const ModelSignature& signature = context.signature;
  TrialRunner trial(context);
  const HostImage still = decoded_result(trial, signature, trial.picture());
  const double own = frame_contribution(trial, signature, still, signature.frame_count() / 2);
  // Inputs with guides mostly have an even number of images, and frame windows an odd number, so the parity
  // sets the default.
  if (signature.frame_count() % 2 == 0)
    return own > kMinContribution &&
           distance(still.interior(), trial.crop_margin(trial.picture()).interior()) < 0.1;
  return own > kMinContribution || frame_contribution(trial, signature, still, 0) < 1 - 2 * kMinContribution;
}

std::optional<std::int64_t> find_stacked_picture(const TrialContext& context) {
  constexpr double kMinCorrelation = 0.8;
  TrialRunner trial(context);
  const HostImage result = trial.run(trial.picture(), context.signature.input_normalization)[0].interior();
  const HostImage picture = trial.crop_margin(trial.picture()).interior();
  for (std::int64_t first = 0; first + 3 <= result.channels; first += 3) {
    const auto resembles = [&](std::int64_t c) {
      return correlation(result.slice_channels(first + c, 1),
                         picture.slice_channels(c % picture.channels, 1)) > kMinCorrelation;
    };
    if (resembles(0) && resembles(1) && resembles(2)) return first;
  }
  return std::nullopt;
}

bool adds_colour(const TrialContext& context) {
  constexpr double kMinTint = 0.015;  // This is an RMS difference, with white at 1.
  const ModelSignature& signature = context.signature;
  if (signature.colours == 1) return true;
  if (signature.size_rule.scale_x > 1) return false;
  if (context.is_costly()) return true;
  TrialRunner trial(context);
  const HostImage result = decoded_result(trial, signature, trial.picture().slice_channels(1, 1)).interior();
  return distance(result, result.slice_channels(1, 1)) > kMinTint;
}

bool works_in_tiles(const TrialContext& context, const ReceptiveField& field) {
  const ModelSignature& signature = context.signature;
  if (!signature.restores_picture() || context.is_generator()) return false;
  if (signature.size_rule.scale_x > 1) return true;
  // Only a trial run shows whether global statistics matter. If it would be costly, a bounded receptive field
  // is enough.
  return (field.side > 0 && context.is_costly()) || tiles_agree(context);
}

}  // namespace impasto::detection
