// From a folder of pictures to a model file. This is in the library `impasto_train`. See docs/training.md.
#pragma once

#include <functional>

#include "impasto/frames.h"

namespace impasto {

/// What is not set is left to the recipe.
struct TrainingJob {
  enum class Recipe : std::uint8_t { Classify, Upscale, Pix2pix };
  enum class Pairs : std::uint8_t { Auto, SideBySide, Edges };

  Recipe recipe = Recipe::Classify;
  std::filesystem::path data;
  /// Beside it go files that end in ".loss.png" and ".samples.png" and, until it is done, ".checkpoint".
  std::filesystem::path output;

  std::optional<Model> start;  ///< To fine-tune, in place of a new network.
  FrameOptions start_options;  ///< Its range, mean, deviation and colour order.

  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> side;   ///< Of the pictures that the network is given.
  std::optional<std::int64_t> width;  ///< The channels of a new network's first layer.
  std::optional<double> rate;
  std::uint64_t seed = 0;
  Precision precision = Precision::Auto;
  std::optional<std::int64_t> checkpoint_steps;  ///< By default there is one every half minute.

  int scale = 2;  ///< Of a new upscaler.

  // For pix2pix.
  Pairs pairs = Pairs::Auto;
  std::filesystem::path targets;  ///< A folder with a picture for each of `data`, by its name.
  bool swaps = false;             ///< Learns a pair's first picture from its second.
  double zoom = 1;                ///< How many samples fit along a picture's shorter side.
  double edge_threshold = 0.15;
};

struct TrainingProgress {
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t first_step = 0;  ///< Above 0 if it has resumed.
  double loss = 0;              ///< The mean of the last steps.
  Precision precision = Precision::Auto;
  std::string score;               ///< The latest on held-out pictures, for people.
  std::vector<std::string> notes;  ///< Later calls have the earlier ones first.
};

/// Is called after each step. Returning false saves a checkpoint, and ends the run there.
using TrainingObserver = std::function<bool(const TrainingProgress&)>;

/// Resumes from the output's checkpoint, if there is one.
TrainingProgress train_model(const TrainingJob& job, const Device& device,
                             const TrainingObserver& observe = {});

}  // namespace impasto
