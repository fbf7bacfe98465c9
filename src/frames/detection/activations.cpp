#include "frames/detection/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "frames/detection/structure.h"
#include "impasto/error.h"

namespace impasto::detection {
namespace {

constexpr Size kStemSize{96, 96};
constexpr std::size_t kMaxLayers = 30;
constexpr std::size_t kMinLayers = 6;

/// The first convolutions of a model.
struct Stem {
  std::vector<std::string> layers;  ///< The names of their pre-activation values, after any norm and bias.
  /// The batch norm after the first convolution, unless the exporter has folded it.
  const Node* first_norm = nullptr;
  bool ends_at_transformer = false;
};

Stem stem_of(const GraphIndex& index) {
  Stem stem;
  for (const Node& node : index.graph().nodes) {
    stem.ends_at_transformer =
        node.op == "Softmax" || node.op.ends_with("Attention") || node.op.ends_with("LayerNormalization");
    if (stem.ends_at_transformer || stem.layers.size() == kMaxLayers) break;
    if (node.op != "Conv") continue;
    const Node* last = &node;
    while (index.readers(last->outputs[0]).size() == 1) {
      const Node* next = index.readers(last->outputs[0])[0];
      const bool is_bias = (next->op == "Add" || next->op == "Mul") && index.constant(*next, 1) != nullptr;
      if (!is_bias && next->op != "BatchNormalization" && next->op != "InstanceNormalization") break;
      if (stem.layers.empty() && next->op == "BatchNormalization") stem.first_norm = next;
      last = next;
    }
    stem.layers.push_back(last->outputs[0]);
  }
  return stem;
}

/// Compiles a trial of as many of `layers` as accept a small image. If fewer than `min_count` do, it compiles
/// the first `2 * min_count - 1` at the model's base size.
TrialRunner compile_layers(const TrialContext& context, std::span<const std::string> layers,
                           std::size_t min_count) {
  for (std::size_t count = layers.size(); count >= min_count; count = count * 2 / 3) {
    try {
      return {context, kStemSize, layers.first(count)};
    } catch (const Error&) {
      continue;  // One of the later layers has a hard-coded size.
    }
  }
  return {context, context.signature.size_rule.base_size,
          layers.first(std::min(2 * min_count - 1, layers.size()))};
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The mean and the contrast of a model's training images, in the units of its input.
struct TrainingInput {
  double mean = 0;
  double gain = 0;  ///< The difference between white and black.
};

/// Estimates the training inputs from the first batch norm. The convolution before it is linear, so the
/// running mean and variance of each channel determine those of the input.
std::optional<TrainingInput> training_input(const TrialContext& context, const Node& norm) {
  // Training sets have this much more edge contrast than the test image.
  constexpr double kSharpness = 1.35;
  const std::vector<double> means = context.index.numbers(norm, 3);
  const std::vector<double> variances = context.index.numbers(norm, 4);
  if (means.size() != variances.size() || std::ranges::count(variances, 1) == std::ssize(variances))
    return std::nullopt;
  TrialRunner trial = compile_layers(context, {norm.inputs.data(), 1}, 1);
  const HostImage plain = trial.run(trial.picture(), Normalization::unit())[0].interior();
  const HostImage black = trial.run(trial.picture().mapped(0), Normalization::unit())[0].interior();
  const HostImage white = trial.run(trial.picture().mapped(0, 1), Normalization::unit())[0].interior();
  if (plain.channels != std::ssize(means)) return std::nullopt;

  // The mean is a weighted least-squares fit, with each channel weighted by its inverse variance.
  std::vector<double> gains;
  double numerator = 0;
  double denominator = 0;
  const double dead = 1e-3 * median(variances);
  for (std::int64_t c = 0; c < plain.channels; ++c) {
    const Moments seen(plain.plane(c));
    if (!(variances[c] > dead && seen.variance > 0)) continue;
    const double bias = Moments(black.plane(c)).mean;
    const double slope = Moments(white.plane(c)).mean - bias;
    gains.push_back(std::sqrt(variances[c] / seen.variance));
    numerator += slope * (means[c] - bias) / seen.variance;
    denominator += slope * slope / seen.variance;
  }
  if (!(denominator > 0) || !std::isfinite(numerator / denominator)) return std::nullopt;
  return TrainingInput{numerator / denominator, median(gains) / kSharpness};
}

/// Returns the nearest standard normalisation, or the measured one if none is near.
Normalization nearest_normalization(TrainingInput input, const Normalization& imagenet) {
  constexpr double kContrastSpread = 0.35;  // This is the standard deviation of a data set's log contrast.
  constexpr double kFar = 5;                // This distance is in standard deviations.
  const auto z_distance = [&](const Normalization& normalization) {
    const auto [black, white] = normalization.extremes();
    const double brightness = (input.mean - black) / (white - black);
    return std::hypot(std::log(input.gain / (white - black)) / kContrastSpread,
                      (brightness - kPhotoMean) / kPhotoDeviation);
  };
  Normalization nearest = std::ranges::min({Normalization::unit(), Normalization::symmetric(), imagenet,
                                            Normalization::bytes(), Normalization::centred_bytes()},
                                           {}, z_distance);
  if (z_distance(nearest) < kFar) return nearest;
  return {{0, 1}, {kPhotoMean - input.mean / input.gain}, {1 / input.gain}};
}

/// Statistics that indicate whether a network's input is normalised as it was in training. All are
/// logarithms, and the last two are averaged over layers.
struct ActivationStats {
  /// The first layer's standard deviation, which a batch norm makes of order 1.
  double scale = 0;
  /// The ratio of a channel's mean to its standard deviation. The biases cancel the means only for the right
  /// input.
  double imbalance = 0;
  /// The change in the deeper layers when the exposure changes, relative to their standard deviation.
  /// Training makes a network invariant to exposure, but only around its own black point.
  double sensitivity = 0;
};

ActivationStats activation_stats(TrialRunner& trial, const Normalization& normalization) {
  constexpr double kContrast = 0.75;
  constexpr double kDimming = 1 / 1.3;
  constexpr std::size_t kEarlyLayers = 8;
  constexpr double kTiny = 1e-9;
  const HostImage picture = trial.picture().mapped(kContrast, kPhotoMean * (1 - kContrast));
  const std::vector<HostImage> layers = trial.run(picture, normalization);
  const std::vector<HostImage> dimmed = trial.run(picture.mapped(kDimming), normalization);

  std::vector<double> imbalances;
  std::vector<double> sensitivities;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].pixels() <= 4) continue;  // A squeeze-and-excite layer has no spatial variance.
    std::vector<double> variances;
    std::vector<double> ratios;
    for (std::int64_t c = 0; c < layers[i].channels; ++c) {
      const Moments moments(layers[i].plane(c));
      variances.push_back(moments.variance + kTiny * kTiny);
      ratios.push_back(std::abs(moments.mean) / std::sqrt(variances.back()) + kTiny);
    }
    if (imbalances.size() < kEarlyLayers) imbalances.push_back(std::log(median(ratios)));
    if (i >= layers.size() / 3)
      sensitivities.push_back(
          std::log(distance(layers[i], dimmed[i]) / std::sqrt(mean_of(variances)) + 1e-3));
  }
  const HostImage first = layers[0].interior();
  std::vector<double> first_variances;
  first_variances.reserve(first.channels);
  for (std::int64_t c = 0; c < first.channels; ++c)
    first_variances.push_back(Moments(first.plane(c)).variance);
  return {std::log(median(first_variances) + kTiny * kTiny) / 2, mean_of(imbalances), mean_of(sensitivities)};
}

/// Returns whether the first convolution appears to have a batch norm folded into it. Folding leaves biases
/// of order 1, and other layers have smaller ones.
bool has_folded_norms(TrialRunner& trial) {
  constexpr double kMinBias = 0.4;
  const HostImage biases = trial.run(trial.picture().mapped(0), Normalization::unit())[0];
  return distance(biases, biases.mapped(0)) > kMinBias;
}

Normalization best_normalization(TrialRunner& trial, const Normalization& imagenet) {
  // These coefficients make the cost a negative log-likelihood. They come from a logistic regression on
  // published networks, each fed as if it had been trained with every normalisation.
  const auto cost = [](const ActivationStats& stats) {
    return 13 * stats.sensitivity + 10 * stats.imbalance + 2 * std::pow(stats.scale + 0.9, 2);
  };
  constexpr double kPriorOfUnit = 1;
  constexpr double kPriorAgainstCaffe = 3;
  constexpr double kMinScale = -4.8;  // This is a first-layer standard deviation of 1/120.
  const ActivationStats plain = activation_stats(trial, Normalization::unit());
  // A network whose input is far too weak is also insensitive to exposure, so its low cost would be
  // misleading.
  const bool is_too_weak = plain.scale < kMinScale;
  Normalization best = Normalization::unit();
  double best_cost = is_too_weak ? std::numeric_limits<double>::infinity() : cost(plain) - kPriorOfUnit;
  const std::array candidates = is_too_weak
                                    ? std::array{Normalization::bytes(), Normalization::centred_bytes()}
                                    : std::array{Normalization::symmetric(), imagenet};
  for (const Normalization& candidate : candidates) {
    const double own = cost(activation_stats(trial, candidate)) +
                       (candidate == Normalization::centred_bytes() ? kPriorAgainstCaffe : 0);
    if (!(own < best_cost)) continue;
    best_cost = own;
    best = candidate;
  }
  return best;
}

/// Chooses between 0..1 and 0..255 for a network without batch norms. Its layers reveal only whether their
/// biases swamp an input in 0..1.
Normalization guess_without_batch_norms(TrialRunner& trial) {
  constexpr double kMinImbalanceGain = 2.5;
  const double gain = activation_stats(trial, Normalization::unit()).imbalance -
                      activation_stats(trial, Normalization::bytes()).imbalance;
  return gain > kMinImbalanceGain ? Normalization::bytes() : Normalization::unit();
}

}  // namespace

std::optional<InputNormalization> normalization_from_activations(const TrialContext& context) {
  const Stem stem = stem_of(context.index);
  if (stem.first_norm != nullptr) {
    if (const std::optional<TrainingInput> input = training_input(context, *stem.first_norm))
      return InputNormalization{nearest_normalization(*input, context.imagenet()),
                                RangeSource::BatchNormStats};
  }
  if (stem.layers.empty() || looks_untrained(context.index)) return std::nullopt;
  if (stem.layers.size() < kMinLayers) {
    // Layer norms hide the input's scale, and nearly all such backbones were pretrained on ImageNet.
    if (stem.ends_at_transformer) return InputNormalization{context.imagenet(), RangeSource::Backbone};
    return std::nullopt;
  }
  TrialRunner trial = compile_layers(context, stem.layers, kMinLayers);
  return InputNormalization{has_folded_norms(trial) ? best_normalization(trial, context.imagenet())
                                                    : guess_without_batch_norms(trial),
                            RangeSource::Trials};
}

}  // namespace impasto::detection
