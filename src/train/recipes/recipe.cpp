#include "train/recipes/recipe.h"

#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "runtime/internals.h"

namespace impasto::train {
namespace {

void check(const TrainingJob& job) {
  const auto check_range = [](std::string_view what, std::optional<double> number, double min, double max) {
    if (number && !(*number >= min && *number <= max))
      fail("{} is from {} to {}, not {}", what, min, max, *number);
  };
  check_range("the number of steps", job.steps, 1, 1e8);
  check_range("the distance between checkpoints", job.checkpoint_steps, 1, 1e8);
  check_range("a batch", job.batch, 1, 4096);
  check_range("the side", job.side, 1, 2048);
  check_range("the width", job.width, 1, 128);
  check_range("the scale", job.scale, 1, 8);
  check_range("the zoom", job.zoom, 1, 16);
  check_range("the depth", job.depth, 1, 64);
  check_range("the degradation", job.degradation, 0, 2);
  for (const std::optional<double> factor : {job.style_weight, job.colour_weight, job.steadiness})
    check_range("a loss's weight", factor, 0, 1000);

  using enum TrainingJob::Recipe;
  const auto is_one_of = [&](std::initializer_list<TrainingJob::Recipe> recipes) {
    return std::ranges::count(recipes, job.recipe) > 0;
  };
  if (job.recipe != Pix2pix && (job.pairs != TrainingJob::Pairs::Auto || job.swaps))
    fail("only pix2pix has a choice of pairs");
  if (!is_one_of({Pix2pix, Upscale}) && !job.targets.empty())
    fail("only pix2pix and upscale learn from pairs");
  if (job.degradation && (job.recipe != Upscale || !job.targets.empty()))
    fail("only upscale degrades its pictures, and only if they are no pairs");
  if (job.recipe != Style && (!job.style.empty() || !job.features.empty() || job.style_weight ||
                              job.colour_weight || job.steadiness))
    fail("only the recipe style takes a painting, a feature network and the weights of their losses");
  if (job.depth && (job.start || !is_one_of({Upscale, Style})))
    fail("only a new network for upscale or style has a choice of depth");
  if (job.recipe != Pix2pix && job.start && job.width) fail("a model to fine-tune keeps its width");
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

Recipe make_recipe(const Job& job, int threads, Notes& notes) {
  check(job);
  constexpr std::array kRecipes{classify_recipe, upscale_recipe, pix2pix_recipe, style_recipe};
  Recipe recipe = kRecipes.at(static_cast<std::size_t>(job.recipe))(job, threads, notes);
  // Fine-tuning at the full learning rate would undo much of what the model has learned.
  constexpr double kFineTuning = 0.2;
  double& rate = recipe.options.optimizer.rate;
  rate = job.rate.value_or(job.start ? rate * kFineTuning : rate);
  recipe.options.precision = job.precision;
  return recipe;
}

Paths required_pictures(const std::filesystem::path& folder) {
  Paths files = pictures_in(folder);
  if (files.empty()) fail("{} has no pictures", utf8(folder));
  return files;
}

bool is_video(const std::filesystem::path& data) {
  return is_clip(data) || (!clips_in(data).empty() && pictures_in(data).empty());
}

std::shared_ptr<const ImageDataset> read_photos(const std::filesystem::path& data, const Prepare& prepare,
                                                int threads, Notes& notes) {
  if (!is_video(data)) {
    const auto read = [=](const std::filesystem::path& file) { return prepare(read_rgb(file), file); };
    return std::make_shared<ImageDataset>(required_pictures(data), read, threads, notes);
  }
  std::vector<Tensor> frames;
  for (const ClipFrame& frame : sample_clips(clips_in(data), prepare, 1)) frames.push_back(frame.pixels);
  return std::make_shared<ImageDataset>(frames);
}

Prepare fitting(std::int64_t short_side) {
  return [=](const Tensor& picture, const std::filesystem::path& file) {
    return fitted(picture, short_side, file);
  };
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
