// A recipe is all that differs between kinds of training: the model, the loss, the data, its augmentation and
// the validation metric.
#pragma once

#include "impasto/trainer.h"
#include "impasto/training.h"
#include "train/data/clips.h"
#include "train/data/image_dataset.h"

namespace impasto::train {

using Notes = std::vector<std::string>;

/// A batch as the host produces it, before preprocessing. Its tensors are the preprocessing graph's inputs.
struct RawBatch {
  static constexpr std::int64_t kScalars = 3;
  /// The index of the scalar that holds the share of the run's steps that are done. It is 1 in validation.
  static constexpr int kProgress = 2;

  Tensor pixels;   ///< The crops, as uint8 in NHWC order.
  Tensor scalars;  ///< Values for each sample, such as its label, as float32 [batch, 3].
};

/// Accumulates a validation metric over the held-out samples, one batch at a time.
class Evaluator {
 public:
  virtual ~Evaluator() = default;
  /// Adds the first `count` samples of a batch. The others repeat them.
  virtual void add(const RawBatch& raw, const Tensor& input, const Tensor& target, const Tensor& output,
                   std::int64_t count) = 0;
  virtual std::string score() const = 0;
  /// Returns a picture that shows some of the samples.
  virtual Tensor sample_grid() const = 0;
};

/// The indices of the training pictures and of the held-out (validation) pictures.
struct DatasetSplit {
  /// Holds out about `fraction` of the pictures, and at most `max_held_out`. If there is only one picture, it
  /// is in both sets.
  DatasetSplit(std::int64_t count, double fraction, std::int64_t max_held_out, Notes& notes);
  DatasetSplit() = default;

  std::vector<std::int64_t> training;
  std::vector<std::int64_t> held_out;
};

struct Recipe {
  using Scalars = std::array<float, RawBatch::kProgress>;
  /// Crops a sample from a picture, with random augmentation if `rng` is set. It is called from several
  /// threads.
  using Draw = std::function<Scalars(std::int64_t picture, std::optional<Rng> rng, Tensor& sample)>;

  Model model;
  TrainerOptions options;
  std::int64_t batch = 0;
  std::int64_t steps = 0;

  DatasetSplit split;
  Shape sample;  ///< The shape of one sample, in HWC order.
  Draw draw;
  Model preprocessing;  ///< Turns a `RawBatch` into the model's input and target, on the device.
  std::function<std::unique_ptr<Evaluator>()> make_evaluator;

  // A checkpoint is recognised by these two, beside the seed, the batch and the pictures.
  /// The shape of the plain crop that a sample starts with, if more than that follows.
  std::optional<Shape> crop;
  std::string variant;  ///< Describes what else the data depends on, in words that must not change.
};

struct Job : TrainingJob {
  /// Whether the run resumes one that began in a version 1 checkpoint. It then keeps the network, the data
  /// and the optimiser that it had.
  bool began_in_version_1 = false;
};

/// Makes the job's recipe, and reads its data on `threads` threads.
Recipe make_recipe(const Job& job, int threads, Notes& notes);
Recipe classify_recipe(const Job& job, int threads, Notes& notes);
Recipe upscale_recipe(const Job& job, int threads, Notes& notes);
Recipe pix2pix_recipe(const Job& job, int threads, Notes& notes);
Recipe style_recipe(const Job& job, int threads, Notes& notes);

/// Lists the pictures of a folder, and throws if there are none.
Paths required_pictures(const std::filesystem::path& folder);
/// Returns whether the data is a clip, or a folder that has clips and no pictures.
bool is_video(const std::filesystem::path& data);
/// Reads the pictures of a folder or, if `is_video`, the frames of clips.
std::shared_ptr<const ImageDataset> read_photos(const std::filesystem::path& data, const Prepare& prepare,
                                                int threads, Notes& notes);
/// Returns the preparation that resizes a picture's shorter side to `short_side`.
Prepare fitting(std::int64_t short_side);

/// Returns Muon for a new network. A model to fine-tune gets Adam, since it may be too wide for Muon.
inline Optimizer::Kind optimizer_for(const Job& job) {
  return job.start || job.began_in_version_1 ? Optimizer::Kind::Adam : Optimizer::Kind::Muon;
}

/// Returns the model with these metadata entries added or replaced.
Model with_metadata_entries(const Model& model, const std::map<std::string, std::string>& metadata);
/// Adds the metadata which states that a new network takes grey or RGB in 0..1.
Model with_picture_metadata(const Model& model, std::int64_t channels);

}  // namespace impasto::train
