#include "train/recipes/recipe.h"

#include <numeric>

#include "base/fail.h"
#include "runtime/internals.h"

namespace impasto::train {
namespace {

void check(const TrainingJob& job) {
  const auto within = [](std::string_view what, std::optional<double> number, double most) {
    if (number && !(*number >= 1 && *number <= most)) fail("{} is from 1 to {}, not {}", what, most, *number);
  };
  within("the number of steps", job.steps, 1e8);
  within("the distance between checkpoints", job.checkpoint_steps, 1e8);
  within("a batch", job.batch, 4096);
  within("the side", job.side, 2048);
  within("the width", job.width, 128);
  within("the scale", job.scale, 8);
  within("the zoom", job.zoom, 16);
  const bool describes_pairs = job.pairs != TrainingJob::Pairs::Auto || !job.targets.empty() || job.swaps;
  if (job.recipe != TrainingJob::Recipe::Pix2pix && describes_pairs) fail("only pix2pix learns from pairs");
  if (job.recipe != TrainingJob::Recipe::Pix2pix && job.start && job.width)
    fail("a model to fine-tune keeps its width");
}

}  // namespace

Split::Split(std::int64_t count, double share, std::int64_t most, Notes& notes) : training(count) {
  std::iota(training.begin(), training.end(), 0);
  Rng(0).shuffle(std::span(training));
  const auto held = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(count)), 1, most);
  held_out.assign(training.end() - held, training.end());
  if (count > 1) training.resize(count - held);
  notes.push_back(count > 1 ? fmt::format("training on {} pictures, with {} held out", training.size(), held)
                            : "there is only one picture, so the score is on that and not on a held-out one");
}

Recipe make_recipe(const TrainingJob& job, int threads, Notes& notes) {
  check(job);
  Recipe recipe = (job.recipe == TrainingJob::Recipe::Classify  ? classify_recipe
                   : job.recipe == TrainingJob::Recipe::Upscale ? upscale_recipe
                                                                : pix2pix_recipe)(job, threads, notes);
  constexpr double kFineTuning = 0.2;  // A new network's rate would undo much of what a model knows.
  double& rate = recipe.options.optimizer.rate;
  rate = job.rate.value_or(job.start ? rate * kFineTuning : rate);
  recipe.options.precision = job.precision;
  return recipe;
}

Paths required_pictures(const std::filesystem::path& folder) {
  Paths files = pictures_in(folder);
  if (files.empty()) fail("{} has no PNG, JPEG or WebP pictures", folder.string());
  return files;
}

Model with_entries(const Model& model, const std::map<std::string, std::string>& metadata) {
  Graph graph = Internals::state(model).graph;
  for (const auto& [key, value] : metadata) graph.metadata[key] = value;
  return Internals::make_model(std::move(graph));
}

Model with_picture_metadata(const Model& model, std::int64_t channels) {
  return with_entries(model, {{"Image.BitmapPixelFormat", channels == 1 ? "Gray8" : "Rgb8"},
                              {"Image.ColorSpaceGamma", "SRGB"},
                              {"Image.NominalPixelRange", "Normalized_0_1"}});
}

}  // namespace impasto::train
