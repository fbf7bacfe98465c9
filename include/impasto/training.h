// Training recipes, which turn a folder of pictures into a model file. This is in the library
// `impasto_train`. See docs/training.md.
#pragma once

#include <functional>

#include "impasto/frames.h"

namespace impasto {

/// Describes a training run. An optional field that is not set takes the recipe's default.
struct TrainingJob {
  enum class Recipe : std::uint8_t { Classify, Upscale, Pix2pix, Style };
  enum class Pairs : std::uint8_t { Auto, SideBySide, Edges, NextFrame };

  Recipe recipe = Recipe::Classify;
  std::filesystem::path data;  ///< A folder of pictures or, except for classify, a clip or a folder of clips.
  /// The model file to write. Files that end in ".loss.png" and ".samples.png" are written beside it and,
  /// until the run is done, one that ends in ".checkpoint".
  std::filesystem::path output;

  std::optional<Model> start;  ///< A model to fine-tune, in place of a new network.
  FrameOptions start_options;  ///< The value range, mean, deviation and channel order of `start`.

  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> side;   ///< The side of the network's input pictures, in pixels.
  std::optional<std::int64_t> width;  ///< The number of channels in a new network's first layer.
  /// The number of a new upscaler's hidden convolutions, or of a new style network's residual blocks.
  std::optional<std::int64_t> depth;
  std::optional<double> rate;  ///< The peak learning rate.
  std::uint64_t seed = 0;
  Precision precision = Precision::Auto;
  /// The number of steps between checkpoints. By default one is saved every half minute.
  std::optional<std::int64_t> checkpoint_steps;

  int scale = 2;  ///< The scale factor of a new upscaler. At 1 it is a denoiser.
  /// How strongly an upscaler's inputs are blurred, made noisy and compressed, from 0 to 2. The default is 1,
  /// and at 0 they are only downscaled.
  std::optional<double> degradation;

  // These fields apply to pix2pix. `targets` also applies to upscale, and `zoom` to style.
  Pairs pairs = Pairs::Auto;
  std::filesystem::path targets;  ///< A folder with a target for each picture of `data`, matched by name.
  bool swaps = false;             ///< Swaps the input and the target of each pair.
  double zoom = 1;                ///< The number of crops that fit along a picture's shorter side.
  double edge_threshold = 0.15;

  // These fields apply only to style.
  std::filesystem::path style;     ///< The painting to imitate.
  std::filesystem::path features;  ///< The model whose features the losses compare, such as VGG-16.
  // These three are factors on a loss, and default to 1.
  std::optional<double> style_weight;
  std::optional<double> colour_weight;  ///< Its loss keeps the photo's colours.
  std::optional<double> steadiness;     ///< Its loss counters flicker.
};

struct TrainingProgress {
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t first_step = 0;  ///< The step that the run resumed from, or 0 for a new run.
  double loss = 0;              ///< The mean loss of the last 50 steps.
  Precision precision = Precision::Auto;
  std::string score;               ///< The latest validation score on held-out pictures, as readable text.
  std::vector<std::string> notes;  ///< Messages for the user. The list only grows during a run.
};

/// A callback that runs after each step. Returning false saves a checkpoint and ends the run.
using TrainingObserver = std::function<bool(const TrainingProgress&)>;

/// Runs the job. It resumes from the output's checkpoint, if there is one.
TrainingProgress train_model(const TrainingJob& job, const Device& device,
                             const TrainingObserver& observe = {});

}  // namespace impasto
