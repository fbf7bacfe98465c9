#pragma once

#include "platform/thread_pool.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

struct Batch {
  DeviceTensor input;
  DeviceTensor target;
};

/// Produces the batch of each step, which depends only on the recipe, the seed and the step's number.
///
/// The host crops samples into a ring of staging buffers while the device works on earlier steps. A separate
/// copy queue uploads them, and the recipe's preprocessing graph then runs on the device.
class DataLoader {
 public:
  /// The recipe must outlive the loader.
  DataLoader(const Recipe& recipe, const Queue& queue, std::uint64_t seed);

  /// Returns the batch of a step. The next call reuses its tensors.
  const Batch& batch(std::int64_t step);
  /// Evaluates a model on the held-out pictures.
  std::unique_ptr<Evaluator> evaluate(const Model& model);

 private:
  struct Staging {
    RawBatch raw;
    DeviceTensor pixels;
    DeviceTensor scalars;
  };

  struct SampleRequest {
    std::int64_t picture;
    std::optional<Rng> rng;  ///< Drives the augmentation. Evaluation has none.
  };

  const RawBatch& load(std::span<const SampleRequest> requests, double progress);
  std::int64_t picture_for(std::int64_t sample);

  const Recipe& recipe_;
  Queue queue_;
  Queue copy_queue_;
  Session preprocessing_;
  ThreadPool pool_;
  Rng rng_;
  std::vector<Staging> ring_;
  std::size_t loads_ = 0;
  std::optional<Batch> batch_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;  ///< The shuffled order of the training pictures in `epoch_`.
};

}  // namespace impasto::train
