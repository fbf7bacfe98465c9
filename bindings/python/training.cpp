#include "impasto/training.h"

#include <fmt/format.h>

#include "impasto/error.h"
#include "impasto/trainer.h"
#include "native.h"

namespace impasto::bindings {
namespace {

struct ArrayTrainer {
  Queue queue;
  Trainer trainer;
};

/// Runs a training job. Ctrl-C, or an exception from `observe`, saves a checkpoint and ends the run.
TrainingProgress train(TrainingJob job, const Keywords& keywords, const Device& device,
                       const nb::callable& observe) {
  const Options options = parse_options(keywords);
  for (const OptionInfo& option : option_table()) {
    if (options.is_given(option.name) && option.name != "precision" && option.group != OptionGroup::Values)
      throw Error(fmt::format("{} has no effect on training", option.name));
  }
  job.precision = options.session.precision;
  job.start_options = options.frames;
  std::optional<nb::python_error> failure;
  TrainingProgress done;
  {
    const nb::gil_scoped_release release;
    done = train_model(job, device, [&](const TrainingProgress& progress) {
      const nb::gil_scoped_acquire acquire;
      try {
        observe(TrainingProgress(progress));
      } catch (nb::python_error& error) {
        failure.emplace(std::move(error));
      }
      return !failure;
    });
  }
  if (failure) throw std::move(*failure);
  return done;
}

void bind_job(nb::module_& module) {
  using Job = TrainingJob;
  nb::enum_<Job::Recipe>(module, "Recipe")
      .value("classify", Job::Recipe::Classify)
      .value("upscale", Job::Recipe::Upscale)
      .value("pix2pix", Job::Recipe::Pix2pix)
      .value("style", Job::Recipe::Style);
  nb::enum_<Job::Pairs>(module, "Pairs")
      .value("auto", Job::Pairs::Auto)
      .value("side_by_side", Job::Pairs::SideBySide)
      .value("edges", Job::Pairs::Edges)
      .value("next_frame", Job::Pairs::NextFrame);
  nb::class_<Job>(module, "Job")
      .def(nb::init<>())
      .def_rw("recipe", &Job::recipe)
      .def_rw("data", &Job::data)
      .def_rw("output", &Job::output)
      .def_rw("start", &Job::start)
      .def_rw("steps", &Job::steps)
      .def_rw("batch", &Job::batch)
      .def_rw("side", &Job::side)
      .def_rw("width", &Job::width)
      .def_rw("depth", &Job::depth)
      .def_rw("rate", &Job::rate)
      .def_rw("seed", &Job::seed)
      .def_rw("checkpoint_every", &Job::checkpoint_steps)
      .def_rw("scale", &Job::scale)
      .def_rw("degradation", &Job::degradation)
      .def_rw("pairs", &Job::pairs)
      .def_rw("targets", &Job::targets)
      .def_rw("swap", &Job::swaps)
      .def_rw("zoom", &Job::zoom)
      .def_rw("edge_threshold", &Job::edge_threshold)
      .def_rw("style", &Job::style)
      .def_rw("features", &Job::features)
      .def_rw("style_weight", &Job::style_weight)
      .def_rw("colour_weight", &Job::colour_weight)
      .def_rw("steadiness", &Job::steadiness);
  nb::class_<TrainingProgress>(module, "Progress")
      .def_ro("step", &TrainingProgress::step)
      .def_ro("steps", &TrainingProgress::steps)
      .def_ro("loss", &TrainingProgress::loss)
      .def_ro("score", &TrainingProgress::score)
      .def_ro("notes", &TrainingProgress::notes);
  module.def("train", &train);
}

void bind_trainer(nb::module_& module) {
  nb::enum_<Loss>(module, "Loss")
      .value("squared", Loss::Squared)
      .value("l1", Loss::L1)
      .value("cross_entropy", Loss::CrossEntropy);
  nb::class_<ArrayTrainer>(module, "Trainer")
      .def("__init__",
           [](ArrayTrainer* self, const Model& model, const Device& device, Loss loss, double rate,
              const Keywords& keywords) {
             const Queue queue(device);
             new (self)
                 ArrayTrainer{queue, Trainer(model, queue,
                                             {.loss = loss,
                                              .optimizer = {.rate = rate},
                                              .precision = parse_options(keywords).session.precision})};
           })
      .def(
          "step",
          [](ArrayTrainer& self, const Array& input, const Array& target) {
            self.trainer.step(tensor_of(input, self.queue.device()), tensor_of(target, self.queue.device()));
            self.trainer.finish();
            return self.trainer.losses().back().loss;
          },
          WithoutGil())
      .def(
          "save",
          [](ArrayTrainer& self, const std::filesystem::path& file) {
            write_model(file, self.trainer.model());
          },
          WithoutGil());
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_job(module);
  bind_trainer(module);
}

}  // namespace impasto::bindings
