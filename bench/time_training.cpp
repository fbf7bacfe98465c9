// Usage: time_training RECIPE DATA DEVICE THREADS PRECISION BATCH SIDE FOLDER
//
// This is Impasto's side of `python3 -m bench.training`. It runs ten steps of a recipe, and writes to FOLDER
// what another framework needs to repeat them. Then it reads commands from stdin. A number times that many
// steps and prints the milliseconds per step, and "profile" prints the slowest kernels.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>

#include "impasto/npy.h"
#include "train/data_loader.h"

namespace {

using namespace impasto;

constexpr int kComparedSteps = 10;

Tensor joined(const NamedTensors& tensors) {
  std::vector<float> all;
  for (const auto& [name, tensor] : tensors)
    std::ranges::copy(tensor.values<float>(), std::back_inserter(all));
  return Tensor::floats({std::ssize(all)}, all);
}

void print_settings(const TrainerOptions& options, const NamedTensors& gradients,
                    const std::vector<Losses>& losses) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : gradients) names.push_back(name);
  std::vector<std::vector<float>> rows;
  rows.reserve(losses.size());
  for (const Losses& each : losses) rows.push_back({each.loss, each.adversarial, each.critic});
  fmt::print(R"({{"rate": {}, "betas": [{}, {}], "loss_weight": {}, "weights": {}, "losses": {}}})"
             "\n",
             options.optimizer.rate, options.optimizer.momentum, options.optimizer.square_momentum,
             options.loss_weight, names, rows);
}

void print_profile(Trainer& trainer) {
  trainer.time_steps();
  const std::vector<double> times = trainer.time_steps();
  std::map<std::string, std::pair<double, int>> kinds;
  for (std::size_t i = 0; i < times.size(); ++i) {
    auto& [milliseconds, count] =
        kinds[trainer.plan().steps[i].what + " [" + trainer.plan().steps[i].kernel + "]"];
    milliseconds += times[i];
    ++count;
  }
  std::vector<std::pair<std::string, std::pair<double, int>>> slowest(kinds.begin(), kinds.end());
  std::ranges::sort(slowest, std::greater{}, [](const auto& kind) { return kind.second; });
  fmt::print(stderr, "{} kernels, {:.3f} ms\n", times.size(), std::reduce(times.begin(), times.end()));
  for (const auto& [what, cost] : std::span(slowest).first(std::min<std::size_t>(slowest.size(), 24)))
    fmt::print(stderr, "{:8.3f} ms {:3} x {}\n", cost.first, cost.second, what);
}

double time_steps(Trainer& trainer, const train::Batch& batch, int count) {
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < count; ++step) trainer.step(batch.input, batch.target);
  trainer.finish();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() / count;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 9)
    throw std::runtime_error("usage: time_training RECIPE DATA DEVICE THREADS PRECISION BATCH SIDE FOLDER");
  using enum TrainingJob::Recipe;
  const std::vector<std::string> words(argv + 1, argv + argc);
  TrainingJob job{.recipe = words[0] == "classify"  ? Classify
                            : words[0] == "upscale" ? Upscale
                                                    : Pix2pix,
                  .data = words[1],
                  .precision = words[4] == "fp16" ? Precision::Fp16 : Precision::Fp32};
  if (words[5] != "0") job.batch = std::stoi(words[5]);
  if (words[6] != "0") job.side = std::stoi(words[6]);
  const std::filesystem::path folder = words[7];
  train::Notes notes;
  train::Recipe recipe = train::make_recipe({job}, available_cores(), notes);
  recipe.options.optimizer.kind = Optimizer::Kind::Adam;  // PyTorch's Muon takes no convolutions.
  const Queue queue{Device(words[2], std::stoi(words[3]))};
  Trainer trainer(recipe.model, queue, recipe.options);
  train::DataLoader loader(recipe, queue, job.seed);

  write_model(folder / "start.onnx", recipe.model);
  if (recipe.options.critic) write_model(folder / "critic.onnx", *recipe.options.critic);
  for (int step = 0; step < kComparedSteps; ++step) {
    const train::Batch& batch = loader.batch(step);
    write_npy(folder / fmt::format("input{}.npy", step), queue.read(batch.input));
    write_npy(folder / fmt::format("target{}.npy", step), queue.read(batch.target));
    trainer.step(batch.input, batch.target);
    if (step == 0) write_npy(folder / "gradients.npy", joined(trainer.gradients()));
  }
  write_model(folder / "end.onnx", trainer.model());
  print_settings(recipe.options, trainer.gradients(), trainer.losses());

  const train::Batch& batch = loader.batch(0);
  for (std::string line; std::fflush(stdout) == 0 && std::getline(std::cin, line);) {
    line == "profile" ? print_profile(trainer)
                      : fmt::print("{}\n", time_steps(trainer, batch, std::stoi(line)));
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
