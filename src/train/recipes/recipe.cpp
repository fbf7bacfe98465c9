#include "train/recipes/recipe.h"

#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/internals.h"

namespace impasto::train {
namespace {

void check(const TrainingJob& job) {
  const auto check_range = [](std::string_view what, std::optional<double> number, double max) {
    if (number && !(*number >= 1 && *number <= max)) fail("{} is from 1 to {}, not {}", what, max, *number);
  };
  check_range("the number of steps", job.steps, 1e8);
  check_range("the distance between checkpoints", job.checkpoint_steps, 1e8);
  check_range("a batch", job.batch, 4096);
  check_range("the side", job.side, 2048);
  check_range("the width", job.width, 128);
  check_range("the scale", job.scale, 8);
  check_range("the zoom", job.zoom, 16);
  const bool describes_pairs = job.pairs != TrainingJob::Pairs::Auto || !job.targets.empty() || job.swaps;
  if (job.recipe != TrainingJob::Recipe::Pix2pix && describes_pairs) fail("only pix2pix learns from pairs");
  if (job.recipe != TrainingJob::Recipe::Pix2pix && job.start && job.width)
    fail("a model to fine-tune keeps its width");
}

}  // namespace

DatasetSplit::DatasetSplit(std::int64_t count, double fraction, std::int64_t max_held_out, Notes& notes)
    : training(count) {
  std::iota(training.begin(), training.end(), 0);
  Rng(0).shuffle(std::span(training));
  const auto held =
      std::clamp<std::int64_t>(std::llround(fraction * static_cast<double>(count)), 1, max_held_out);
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
  // Fine-tuning at the full learning rate would undo much of what the model has learned.
  constexpr double kFineTuning = 0.2;
  double& rate = recipe.options.optimizer.rate;
  rate = job.rate.value_or(job.start ? rate * kFineTuning : rate);
  recipe.options.precision = job.precision;
  return recipe;
}

Paths required_pictures(const std::filesystem::path& folder) {
  Paths files = pictures_in(folder);
  if (files.empty()) fail("{} has no PNG, JPEG or WebP pictures", utf8(folder));
  return files;
}

Model with_metadata_entries(const Model& model, const std::map<std::string, std::string>& metadata) {
  Graph graph = Internals::state(model).graph;
  for (const auto& [key, value] : metadata) graph.metadata[key] = value;
  return Internals::make_model(std::move(graph));
}

Model with_picture_metadata(const Model& model, std::int64_t channels) {
  return with_metadata_entries(model, {{"Image.BitmapPixelFormat", channels == 1 ? "Gray8" : "Rgb8"},
                                       {"Image.ColorSpaceGamma", "SRGB"},
                                       {"Image.NominalPixelRange", "Normalized_0_1"}});
}

}  // namespace impasto::train
