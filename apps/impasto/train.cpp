// `impasto train`: runs a training recipe, and reports its progress.
#include <fmt/format.h>

#include "commands.h"
#include "device.h"
#include "impasto/error.h"
#include "models.h"
#include "platform/console.h"
#include "platform/file_system.h"
#include "progress.h"
#include "protected_files.h"
#include "text.h"

namespace impasto::cli {

void execute(const TrainCommand& command) {
  const EngineOptions& engine = command.engine;
  TrainingJob job = command.job;
  if (is_same_file(engine.model, job.output))
    throw Error(
        fmt::format("{} is the model to start from; give the result another name", job.output.string()));
  ProtectedFiles inputs;
  inputs.add_model(engine.model);
  if (std::error_code missing; !std::filesystem::is_directory(job.data, missing)) inputs.add(job.data);
  if (!job.style.empty()) inputs.add(job.style);
  inputs.add_model(job.features.string());
  inputs.check(job.output);
  inputs.check(job.output.string() + ".checkpoint");
  for (const char* extension : {".loss.png", ".samples.png"})
    inputs.check(std::filesystem::path(job.output).replace_extension(extension));
  if (!engine.model.empty()) job.start = load_model(engine.model);
  job.precision = engine.options.session.precision;
  job.start_options = engine.options.frames;
  const Device device = open_device(engine, Work::TrainingOrScenes);

  std::optional<ProgressBar> bar;
  std::string score;
  const auto observe = [&](const TrainingProgress& progress) {
    if (!bar) {
      for (const std::string& note : progress.notes) log_message(note);
      bar.emplace("steps", progress.first_step);
      catch_interruptions();
    }
    if (std::exchange(score, progress.score) != progress.score) {
      bar->clear();
      log_message(fmt::format("checkpoint at step {}: {}", progress.step - 1, score));
    }
    bar->show(progress.step, static_cast<double>(progress.step) / static_cast<double>(progress.steps),
              fmt::format("loss {:.4f}", progress.loss));
    return interruption() == 0;
  };
  const TrainingProgress done = train_model(job, device, observe);
  if (bar) bar->clear();
  if (done.step < done.steps) {
    log_message(fmt::format("interrupted after step {} of {}; the same command goes on from there", done.step,
                            done.steps));
    throw Exit{128 + interruption()};
  }
  log_message(fmt::format("wrote {}, with a loss curve and samples beside it: {} steps in {:.1f} s on {}, {}",
                          job.output.string(), done.step - done.first_step, bar ? bar->seconds() : 0,
                          device.description(), name_of(done.precision)));
  fmt::print("loss {:.4f}, {}\n", done.loss, done.score);
}

}  // namespace impasto::cli
