#include "frames/detection/behaviour.h"

#include <algorithm>
#include <cmath>

namespace impasto::detection {
namespace {

/// Gives the model's picture with white at 1.
Image decoded_result(Trial& trial, const ModelSignature& signature, const Image& picture) {
  const Image result = trial.run(picture, signature.input_values)[0];
  return result.mapped(signature.output_values.encoding(result.channels).inverse()).mapped(1 / kWhite);
}

/// Gives how much of a change in one frame of a still scene reaches the result.
double share_of_frame(Trial& trial, const ModelSignature& signature, const Image& still_result, int frame) {
  constexpr double kChange = 0.2;
  const Image& picture = trial.picture();
  const Image pattern = test_picture(picture.size, picture.channels, 1);
  Image frames{signature.frame_count() * picture.channels, picture.size};
  for (int index = 0; index < signature.frame_count(); ++index) {
    for (std::size_t i = 0; i < picture.values.size(); ++i) {
      const double change = index == frame ? kChange * (pattern.values[i] - kPhotoMean) : 0;
      frames.values.push_back(static_cast<float>(picture.values[i] + change));
    }
  }
  const Image result = decoded_result(trial, signature, frames);
  const Image cause = trial.shown(pattern);
  return (covariance(result.plane(0), cause.plane(0)) - covariance(still_result.plane(0), cause.plane(0))) /
         (kChange * Moments(cause.plane(0)).variance);
}

/// Runs two views that overlap by half, as neighbouring tiles do, with other light in the halves that they do
/// not share.
bool tiles_agree(const TrialContext& context) {
  constexpr double kTolerance = 0.25;  // Of the result's contrast. Blending hides as much.
  constexpr std::int64_t kLargestStride = 16;
  Trial trial(context);
  const auto [width, height] = trial.picture().size;
  const std::int64_t shift =
      width >= 4 * kLargestStride ? width / 2 / kLargestStride * kLargestStride : width / 2;
  Image scene = test_picture({width + shift, height}, trial.picture().channels);
  for (std::size_t i = 0; i < scene.values.size(); ++i) {
    if (static_cast<std::int64_t>(i) % scene.size.width >= width) scene.values[i] *= 0.5F;
  }
  const Image left = decoded_result(trial, context.signature, scene.cropped({}, {width, height}));
  const Image right = decoded_result(trial, context.signature, scene.cropped({shift, 0}, {width, height}));
  if (left.size.width <= shift) return false;
  const Size shared{left.size.width - shift, left.size.height};
  const Image seen = left.cropped({shift, 0}, shared).interior();
  return distance(seen, right.cropped({}, shared).interior()) <=
         kTolerance * std::sqrt(Moments(seen.values).variance);
}

}  // namespace

bool stacks_frames(const TrialContext& context) {
  constexpr double kFairShare = 0.2;
  const ModelSignature& signature = context.signature;
  Trial trial(context);
  const Image still = decoded_result(trial, signature, trial.picture());
  const double own = share_of_frame(trial, signature, still, signature.frame_count() / 2);
  // Guides mostly come in even numbers and frames in odd ones, so each kind has the benefit of the doubt
  // there.
  if (signature.frame_count() % 2 == 0)
    return own > kFairShare && distance(still.interior(), trial.shown(trial.picture()).interior()) < 0.1;
  return own > kFairShare || share_of_frame(trial, signature, still, 0) < 1 - 2 * kFairShare;
}

std::optional<std::int64_t> find_stacked_picture(const TrialContext& context) {
  constexpr double kMinLikeness = 0.8;
  Trial trial(context);
  const Image result = trial.run(trial.picture(), context.signature.input_values)[0].interior();
  const Image picture = trial.shown(trial.picture()).interior();
  for (std::int64_t first = 0; first + 3 <= result.channels; first += 3) {
    const auto resembles = [&](std::int64_t c) {
      return correlation(result.some_channels(first + c, 1), picture.some_channels(c % picture.channels, 1)) >
             kMinLikeness;
    };
    if (resembles(0) && resembles(1) && resembles(2)) return first;
  }
  return std::nullopt;
}

bool adds_colour(const TrialContext& context) {
  constexpr double kFaintTint = 0.015;  // With white at 1.
  const ModelSignature& signature = context.signature;
  if (signature.colours == 1) return true;
  if (signature.sizing.scale_x > 1) return false;
  if (context.is_costly()) return true;
  Trial trial(context);
  const Image result = decoded_result(trial, signature, trial.picture().some_channels(1, 1)).interior();
  return distance(result, result.some_channels(1, 1)) > kFaintTint;
}

bool works_in_tiles(const TrialContext& context, const ReceptiveField& field) {
  const ModelSignature& signature = context.signature;
  if (!signature.restores_picture() || context.is_generator()) return false;
  if (signature.sizing.scale_x > 1) return true;
  // Only a trial tells whether statistics of the whole picture matter, but a costly one is not worth that.
  return (field.side > 0 && context.is_costly()) || tiles_agree(context);
}

}  // namespace impasto::detection
