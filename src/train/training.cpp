#include "impasto/training.h"

#include <chrono>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "impasto/media.h"
#include "platform/files.h"
#include "runtime/internals.h"
#include "train/checkpoint.h"
#include "train/data_loader.h"
#include "train/model_bytes.h"
#include "train/report/loss_curve.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

fs::path beside(fs::path output, const char* ending) { return output.replace_extension(ending); }

/// The learning-rate schedule: linear warm-up, constant until halfway, and then linear decay to zero.
double learning_rate_factor(std::int64_t step, std::int64_t steps) {
  constexpr double kWarmUp = 0.02;
  const auto all = static_cast<double>(steps);
  return std::min(
      {static_cast<double>(step + 1) / (kWarmUp * all), 1.0, 2 * static_cast<double>(steps - step) / all});
}

double recent_loss(std::span<const Losses> losses) {
  const std::span last = losses.last(std::min<std::size_t>(losses.size(), 50));
  double mean = 0;
  for (const Losses& each : last) mean += each.loss / static_cast<double>(last.size());
  return mean;
}

/// Ends the fingerprint of every run that did not begin in a version 1 checkpoint.
constexpr std::string_view kVersion2Mark = ", recipes of version 2";

/// Describes what a checkpoint must share with the run that resumes from it. The learning rate and the number
/// of steps may differ. Checkpoints store this text, so its wording must not change.
std::string fingerprint_of(const train::Job& job, const train::Recipe& recipe) {
  constexpr std::int64_t kProbes = 16;
  std::uint64_t digest = 0;
  Tensor sample(DataType::UInt8, recipe.sample);
  const Shape crop = recipe.crop.value_or(recipe.sample);
  const std::vector<std::int64_t>& pictures = recipe.split.training;
  for (std::int64_t i = 0; i < kProbes; ++i) {
    recipe.draw(pictures[i * std::ssize(pictures) / kProbes], std::nullopt, sample);
    for (const std::uint8_t level : sample.values<std::uint8_t>().first(element_count(crop))) digest += level;
  }
  // The data is summarised by its mean and not by a hash, since CPUs round a resized picture differently.
  return fmt::format("seed {}, batches of {} from {} pictures, samples of {} and mean level {}{}{}", job.seed,
                     recipe.batch, pictures.size(), to_string(crop), digest / kProbes / element_count(crop),
                     recipe.variant, job.began_in_version_1 ? "" : kVersion2Mark);
}

[[noreturn]] void fail_to_resume(const Error& error) { fail("{}; delete it to start again", error.what()); }

bool began_in_version_1(const fs::path& checkpoint) try {
  return fs::exists(checkpoint) && !train::read_checkpoint_note(checkpoint).ends_with(kVersion2Mark);
} catch (const Error& error) {
  fail_to_resume(error);
}

/// Throws before training starts if the output file could not be written.
void check_output(const fs::path& file) {
  const std::string ending = lower_case(utf8(file.extension()));
  if (ending != ".onnx" && ending != ".pict")
    fail("the name of the result ends in .onnx or .pict, unlike {}", utf8(file));
  const AtomicFile trial(file);
}

class TrainingRun {
 public:
  TrainingRun(const TrainingJob& job, const Device& device)
      : checkpoint_(fs::path(job.output) += ".checkpoint"),
        job_{job, began_in_version_1(checkpoint_)},
        recipe_(train::make_recipe(job_, device.threads(), progress_.notes)),
        fingerprint_(fingerprint_of(job_, recipe_)),
        queue_(device),
        trainer_(recipe_.model, queue_, recipe_.options),
        loader_(recipe_, queue_, job.seed) {
    train::model_bytes(job.output, recipe_.model);  // Throws now if the model cannot be serialised.
    progress_.steps = recipe_.steps;
    progress_.precision = Internals::backend(device).resolve(job.precision);
    if (fs::exists(checkpoint_)) resume();
  }

  TrainingProgress run(const TrainingObserver& observe) try {
    while (progress_.step < progress_.steps) {
      const train::Batch& batch = loader_.batch(progress_.step);
      trainer_.set_rate(recipe_.options.optimizer.rate *
                        learning_rate_factor(progress_.step++, progress_.steps));
      trainer_.step(batch.input, batch.target);
      progress_.loss = recent_loss(trainer_.losses());
      const bool continues = !observe || observe(progress_);
      if (progress_.step == progress_.steps) break;
      if (!continues || is_checkpoint_due()) save_checkpoint();
      if (!continues) return progress_;
    }
    conclude();
    return progress_;
  } catch (const Error& error) {
    if (saved_step_ == 0) throw;
    fail("{}; {} still holds step {}", error.what(), utf8(checkpoint_), saved_step_);
  }

 private:
  void resume() try {
    const std::string fingerprint = trainer_.load_checkpoint(checkpoint_);
    if (fingerprint != fingerprint_)
      fail("{} is of another run, with {}, and this one has {}", utf8(checkpoint_), fingerprint,
           fingerprint_);
    progress_.step = progress_.first_step = saved_step_ = std::ssize(trainer_.losses());
    progress_.notes.push_back(fmt::format("resuming from step {} of {}", saved_step_, utf8(checkpoint_)));
  } catch (const Error& error) {
    fail_to_resume(error);
  }

  bool is_checkpoint_due() const {
    constexpr std::chrono::seconds kInterval(30);
    return job_.checkpoint_steps ? progress_.step % *job_.checkpoint_steps == 0
                                 : Clock::now() - saved_at_ >= kInterval;
  }

  void save_checkpoint() {
    const std::unique_ptr<train::Evaluator> evaluator = loader_.evaluate(trainer_.model());
    trainer_.save_checkpoint(checkpoint_, fingerprint_);
    saved_step_ = progress_.step;
    report(*evaluator);
    saved_at_ = Clock::now();
  }

  void report(const train::Evaluator& evaluator) {
    progress_.score = evaluator.score();
    progress_.loss = recent_loss(trainer_.losses());
    write_picture(beside(job_.output, ".loss.png"), {train::draw_loss_curve(trainer_.losses())});
    write_picture(beside(job_.output, ".samples.png"), {evaluator.sample_grid()});
  }

  void conclude() {
    const Model model = trainer_.model();
    std::unique_ptr<train::Evaluator> evaluator = loader_.evaluate(model);
    write_model(job_.output, model);
    if (train::has_pict_ending(job_.output)) evaluator = loader_.evaluate(Model::load(job_.output));
    report(*evaluator);
    fs::remove(checkpoint_);
  }

  fs::path checkpoint_;
  train::Job job_;
  TrainingProgress progress_;
  train::Recipe recipe_;
  std::string fingerprint_;
  Queue queue_;
  Trainer trainer_;
  train::DataLoader loader_;
  std::int64_t saved_step_ = 0;
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace

TrainingProgress train_model(const TrainingJob& job, const Device& device, const TrainingObserver& observe) {
  check_output(job.output);
  return TrainingRun(job, device.for_training_and_scenes()).run(observe);
}

}  // namespace impasto
