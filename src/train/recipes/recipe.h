// What tells one kind of training from another.
#pragma once

#include "impasto/trainer.h"
#include "impasto/training.h"
#include "train/data/pictures.h"

namespace impasto::train {

using Notes = std::vector<std::string>;

/// A batch as the host draws it. The preparation has these as its inputs.
struct RawBatch {
  static constexpr std::int64_t kNumbers = 2;

  Tensor pixels;   ///< uint8 [batch, row, column, channel]
  Tensor numbers;  ///< float32 [batch, 2], such as a label.
};

/// Takes the held-out samples, a batch at a time.
class Exam {
 public:
  virtual ~Exam() = default;
  /// Only the first `count` of the batch are new.
  virtual void add(const RawBatch& raw, const Tensor& input, const Tensor& target, const Tensor& output,
                   std::int64_t count) = 0;
  virtual std::string score() const = 0;
  /// A picture of some samples.
  virtual Tensor sheet() const = 0;
};

/// Numbers of pictures.
struct Split {
  /// Holds out about `share` of them, and at most `most`. A single one serves for both.
  Split(std::int64_t count, double share, std::int64_t most, Notes& notes);
  Split() = default;

  std::vector<std::int64_t> training;
  std::vector<std::int64_t> held_out;
};

struct Recipe {
  using Numbers = std::array<float, RawBatch::kNumbers>;
  /// Fills a sample from a picture: augmented or, without dice, plain. It is called from several threads.
  using Draw = std::function<Numbers(std::int64_t picture, std::optional<Rng> rng, Tensor& sample)>;

  Model model;
  TrainerOptions options;
  std::int64_t batch = 0;
  std::int64_t steps = 0;

  Split split;
  Shape sample;  ///< [row, column, channel]
  Draw draw;
  Model preparation;  ///< From a `RawBatch` to the model's input and its target, on the device.
  std::function<std::unique_ptr<Exam>()> new_exam;
};

/// Reads the job's data, on that many threads.
Recipe make_recipe(const TrainingJob& job, int threads, Notes& notes);
Recipe classify_recipe(const TrainingJob& job, int threads, Notes& notes);
Recipe upscale_recipe(const TrainingJob& job, int threads, Notes& notes);
Recipe pix2pix_recipe(const TrainingJob& job, int threads, Notes& notes);

/// Refuses a folder that has none.
Paths required_pictures(const std::filesystem::path& folder);

/// The model, with more entries.
Model with_entries(const Model& model, const std::map<std::string, std::string>& metadata);
/// Says that a new network takes grey or RGB in 0..1.
Model with_picture_metadata(const Model& model, std::int64_t channels);

}  // namespace impasto::train
