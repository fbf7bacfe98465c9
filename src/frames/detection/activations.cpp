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

/// A model's first convolutions.
struct Stem {
  std::vector<std::string> layers;   ///< Their values after any norm and bias, and before the activation.
  const Node* first_norm = nullptr;  ///< The first one's batch norm, if the exporter has not folded it.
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

/// Plans as many of the layers as take a small picture, and `least` of them at the model's own size if too
/// few do.
Trial plan_layers(const TrialContext& context, std::span<const std::string> layers, std::size_t least) {
  for (std::size_t count = layers.size(); count >= least; count = count * 2 / 3) {
    try {
      return {context, kStemSize, layers.first(count)};
    } catch (const Error&) {
      continue;  // A later layer has the size built in.
    }
  }
  return {context, context.signature.sizing.anchor, layers.first(std::min(2 * least - 1, layers.size()))};
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The mean and the contrast of the pictures that a model was trained on, in the numbers that it was fed.
struct TrainingInput {
  double mean = 0;
  double gain = 0;  ///< The distance from black to white.
};

/// The first convolution is linear, so the mean and the variance that its batch norm has stored for each
/// channel tell those of its input.
std::optional<TrainingInput> training_input(const TrialContext& context, const Node& norm) {
  // Training sets have this much more contrast in their edges than the test picture.
  constexpr double kSharpness = 1.35;
  const std::vector<double> means = context.index.numbers(norm, 3);
  const std::vector<double> variances = context.index.numbers(norm, 4);
  if (means.size() != variances.size() || std::ranges::count(variances, 1) == std::ssize(variances))
    return std::nullopt;
  Trial trial = plan_layers(context, {norm.inputs.data(), 1}, 1);
  const Image plain = trial.run(trial.picture(), Convention::unit())[0].interior();
  const Image black = trial.run(trial.picture().mapped(0), Convention::unit())[0].interior();
  const Image white = trial.run(trial.picture().mapped(0, 1), Convention::unit())[0].interior();
  if (plain.channels != std::ssize(means)) return std::nullopt;

  // The mean is a least-squares fit, in which each channel counts by its inverse variance.
  std::vector<double> gains;
  double pull = 0;
  double stiffness = 0;
  const double dead = 1e-3 * median(variances);
  for (std::int64_t c = 0; c < plain.channels; ++c) {
    const Moments seen(plain.plane(c));
    if (!(variances[c] > dead && seen.variance > 0)) continue;
    const double bias = Moments(black.plane(c)).mean;
    const double slope = Moments(white.plane(c)).mean - bias;
    gains.push_back(std::sqrt(variances[c] / seen.variance));
    pull += slope * (means[c] - bias) / seen.variance;
    stiffness += slope * slope / seen.variance;
  }
  if (!(stiffness > 0) || !std::isfinite(pull / stiffness)) return std::nullopt;
  return TrainingInput{pull / stiffness, median(gains) / kSharpness};
}

/// Gives the usual convention that is nearest, or the measured one if none is near.
Convention convention_for(TrainingInput input, const Convention& imagenet) {
  constexpr double kContrastSpread = 0.35;  // The standard deviation of a data set's log contrast.
  constexpr double kFar = 5;                // In standard deviations.
  const auto misfit = [&](const Convention& convention) {
    const auto [black, white] = convention.extremes();
    const double brightness = (input.mean - black) / (white - black);
    return std::hypot(std::log(input.gain / (white - black)) / kContrastSpread,
                      (brightness - kPhotoMean) / kPhotoDeviation);
  };
  Convention nearest = std::ranges::min({Convention::unit(), Convention::symmetric(), imagenet,
                                         Convention::bytes(), Convention::centred_bytes()},
                                        {}, misfit);
  if (misfit(nearest) < kFar) return nearest;
  return {{0, 1}, {kPhotoMean - input.mean / input.gain}, {1 / input.gain}};
}

/// Signs that a network is fed what it was trained on. All are means of logarithms over its layers.
struct Health {
  /// The first layer's standard deviation, which a batch norm has set to the order of 1.
  double scale = 0;
  /// The channels' means against their deviations. Biases cancel the means only for the right input.
  double imbalance = 0;
  /// The change of the deeper layers with the exposure, against their deviations. Training teaches a network
  /// to ignore the exposure, but only about its own black.
  double sensitivity = 0;
};

Health health_under(Trial& trial, const Convention& convention) {
  constexpr double kContrast = 0.75;
  constexpr double kDimming = 1 / 1.3;
  constexpr std::size_t kEarlyLayers = 8;
  constexpr double kTiny = 1e-9;
  const Image picture = trial.picture().mapped(kContrast, kPhotoMean * (1 - kContrast));
  const std::vector<Image> layers = trial.run(picture, convention);
  const std::vector<Image> dimmed = trial.run(picture.mapped(kDimming), convention);

  std::vector<double> imbalances;
  std::vector<double> sensitivities;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].pixels() <= 4) continue;  // A squeeze-and-excite has no deviation over its pixels.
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
  const Image first = layers[0].interior();
  std::vector<double> spreads;
  spreads.reserve(first.channels);
  for (std::int64_t c = 0; c < first.channels; ++c) spreads.push_back(Moments(first.plane(c)).variance);
  return {std::log(median(spreads) + kTiny * kTiny) / 2, mean_of(imbalances), mean_of(sensitivities)};
}

/// A batch norm that is folded into a convolution leaves biases of the order of 1, and other layers have
/// smaller ones.
bool has_folded_norms(Trial& trial) {
  constexpr double kMinBias = 0.4;
  const Image biases = trial.run(trial.picture().mapped(0), Convention::unit())[0];
  return distance(biases, biases.mapped(0)) > kMinBias;
}

Convention healthiest_convention(Trial& trial, const Convention& imagenet) {
  // These weights make the cost minus the log-likelihood. They are a logistic regression on published
  // networks, each fed as if it had been trained in every convention.
  const auto cost = [](const Health& health) {
    return 13 * health.sensitivity + 10 * health.imbalance + 2 * std::pow(health.scale + 0.9, 2);
  };
  constexpr double kPriorOfUnit = 1;
  constexpr double kPriorAgainstCaffe = 3;
  constexpr double kFaintestScale = -4.8;  // A first layer's deviation of 1/120.
  const Health plain = health_under(trial, Convention::unit());
  // A network that can hardly see the picture is insensitive to it too, which is then no sign of health.
  const bool is_too_faint = plain.scale < kFaintestScale;
  Convention best = Convention::unit();
  double least = is_too_faint ? std::numeric_limits<double>::infinity() : cost(plain) - kPriorOfUnit;
  const std::array rivals = is_too_faint ? std::array{Convention::bytes(), Convention::centred_bytes()}
                                         : std::array{Convention::symmetric(), imagenet};
  for (const Convention& rival : rivals) {
    const double own =
        cost(health_under(trial, rival)) + (rival == Convention::centred_bytes() ? kPriorAgainstCaffe : 0);
    if (!(own < least)) continue;
    least = own;
    best = rival;
  }
  return best;
}

/// Without norms the layers tell only whether their biases drown a picture in 0..1.
Convention convention_without_norms(Trial& trial) {
  constexpr double kDrowned = 2.5;
  const double gain =
      health_under(trial, Convention::unit()).imbalance - health_under(trial, Convention::bytes()).imbalance;
  return gain > kDrowned ? Convention::bytes() : Convention::unit();
}

}  // namespace

std::optional<Finding> convention_from_activations(const TrialContext& context) {
  const Stem stem = stem_of(context.index);
  if (stem.first_norm != nullptr) {
    if (const std::optional<TrainingInput> input = training_input(context, *stem.first_norm))
      return Finding{convention_for(*input, context.imagenet()), Evidence::StoredStatistics};
  }
  if (stem.layers.empty() || looks_untrained(context.index)) return std::nullopt;
  if (stem.layers.size() < kMinLayers) {
    // Layer norms hide the input's scale, and nearly all such backbones were pretrained on ImageNet.
    if (stem.ends_at_transformer) return Finding{context.imagenet(), Evidence::Backbone};
    return std::nullopt;
  }
  Trial trial = plan_layers(context, stem.layers, kMinLayers);
  return Finding{has_folded_norms(trial) ? healthiest_convention(trial, context.imagenet())
                                         : convention_without_norms(trial),
                 Evidence::Trials};
}

}  // namespace impasto::detection
