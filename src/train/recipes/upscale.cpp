#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "impasto/network.h"
#include "train/data/image_dataset.h"
#include "train/recipes/evaluators.h"

namespace impasto::train {
namespace {

/// Builds a super-resolution CNN that ends in a pixel shuffle, and learns the residual over bilinear
/// upsampling.
Model new_upscaler(std::int64_t width, int scale, std::uint64_t seed) {
  constexpr int kLayers = 7;
  Network network({3, TensorInfo::kAnySize, TensorInfo::kAnySize}, seed);
  Network::Layer x = network.normalize(network.input(), {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5});
  for (int layer = 0; layer < kLayers; ++layer)
    x = network.activate(network.convolution(x, width, {}), Network::Activation::PRelu);
  x = network.pixel_shuffle(network.convolution(x, std::int64_t{3} * scale * scale, {.gain = 0.05}), scale);
  return with_picture_metadata(network.build(network.add(x, network.enlarge(network.input(), scale))), 3);
}

/// Reads a photo and downscales it to at most about a megapixel, since large photos are soft or noisy at
/// their native size.
Tensor read_sharp(const std::filesystem::path& file, std::int64_t min_side) {
  constexpr double kPixels = 1 << 20;
  const Tensor photo = read_rgb(file);
  const auto [width, height] = size_of_picture(photo);
  if (std::min(width, height) < min_side)
    fail("{} is {}x{}, and a sample needs {} pixels a side", utf8(file), width, height, min_side);
  return scaled(photo, std::min(1.0, std::sqrt(kPixels / static_cast<double>(width * height))), min_side);
}

/// Measures detail as the sum of the green channel's absolute gradients, along a diagonal of the crop.
int detail_in(const Tensor& photo, const Crop& crop, std::int64_t side) {
  const std::int64_t row = photo.shape()[1] * 3;
  const std::uint8_t* green =
      &photo.values<std::uint8_t>()[std::llround(crop.top) * row + std::llround(crop.left) * 3 + 1];
  int sum = 0;
  for (std::int64_t i = 1; i < side; ++i, green += row + 3)
    sum += std::abs(green[3] - green[0]) + std::abs(green[row] - green[0]);
  return sum;
}

/// Picks the most detailed of three random crops, since flat regions teach little, and flips and transposes
/// it at random.
Crop choose_crop(const Tensor& photo, std::int64_t side, Rng rng) {
  std::array<Crop, 3> crops;
  for (Crop& crop : crops) crop = Crop::random(size_of_picture(photo), side, 1, rng);
  Crop best = std::ranges::max(crops, {}, [&](const Crop& crop) { return detail_in(photo, crop, side); });
  for (bool* turn : {&best.mirrors, &best.flips, &best.transposes}) *turn = rng.uniform_index(2) == 1;
  return best;
}

Model make_preprocessing(const PictureModel& model, const Shape& sample, std::int64_t small_side) {
  PreprocessingGraph graph(sample);
  ImageBuilder& builder = graph.builder();
  const GraphValue shrunk = builder.node(
      "Resize", {graph.pixels(), {}, {}, builder.integers({small_side, small_side})},
      {{"axes", Shape{2, 3}}, {"mode", "cubic"}, {"antialias", std::int64_t{1}}, {"cubic_coeff_a", -0.5F}});
  const ImageValue small =
      builder.apply("Round", builder.clamp({shrunk, 3, {small_side, small_side}}, 0, kWhite));
  const GraphValue input = graph.encode(small, model.input);
  const GraphValue target = graph.encode(graph.pixels(), model.output);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe upscale_recipe(const TrainingJob& job, int threads, Notes& notes) {
  const PictureModel model(job.start ? *job.start : new_upscaler(job.width.value_or(32), job.scale, job.seed),
                           job.start_options);
  const std::int64_t small_side = job.side.value_or(48);
  const std::int64_t side = std::llround(static_cast<double>(small_side) * model.scale);
  const auto dataset = std::make_shared<ImageDataset>(
      required_pictures(job.data), [=](const auto& file) { return read_sharp(file, side); }, threads, notes);
  const auto draw = [=](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const Tensor photo = (*dataset)[picture];
    extract_crop(photo, rng ? choose_crop(photo, side, *rng) : Crop::centred(size_of_picture(photo), side),
                 sample);
    return Recipe::Scalars{};
  };
  const Shape sample{side, side, 3};
  const TrainerOptions options{.loss = Loss::L1, .optimizer = {.rate = 2e-3, .square_momentum = 0.99}};
  return {.model = model.model,
          .options = options,
          .batch = job.batch.value_or(16),
          .steps = job.steps.value_or(10000),
          .split = {dataset->size(), 0.05, 64, notes},
          .sample = sample,
          .draw = draw,
          .preprocessing = make_preprocessing(model, sample, small_side),
          .make_evaluator = [model] { return make_psnr_evaluator(model); }};
}

}  // namespace impasto::train
