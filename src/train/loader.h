#pragma once

#include "platform/thread_pool.h"
#include "train/recipes/recipe.h"

namespace impasto::train {

struct Batch {
  DeviceTensor input;
  DeviceTensor target;
};

/// Makes the batch of each step, which depends only on the seed and on that step's number.
///
/// The host draws into a ring of buffers while the device works on earlier steps. A queue of the loader's own
/// copies them over, and the preparation runs there.
class Loader {
 public:
  /// The recipe outlives it.
  Loader(const Recipe& recipe, const Queue& queue, std::uint64_t seed);

  /// Its tensors are reused for the next one.
  const Batch& batch(std::int64_t step);
  /// Runs a model on the held-out pictures.
  std::unique_ptr<Exam> examine(const Model& model);

 private:
  struct Slot {
    RawBatch raw;
    DeviceTensor pixels;
    DeviceTensor numbers;
  };

  struct Pick {
    std::int64_t picture;
    std::optional<Rng> rng;
  };

  const RawBatch& load(std::span<const Pick> picks);
  std::int64_t picture_for(std::int64_t sample);

  const Recipe& recipe_;
  Queue queue_;
  Queue copies_;
  Session preparation_;
  ThreadPool pool_;
  Rng rng_;
  std::vector<Slot> slots_;
  std::size_t loads_ = 0;
  std::optional<Batch> batch_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;  ///< Of the training pictures in that epoch.
};

}  // namespace impasto::train
