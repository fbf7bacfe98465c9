// The recipe for upscalers and denoisers, which learn from degraded photos or from the user's pairs.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/text.h"
#include "impasto/network.h"
#include "train/data/degradation.h"
#include "train/recipes/evaluators.h"
#include "train/recipes/paired_dataset.h"

namespace impasto::train {
namespace {

/// Builds a super-resolution CNN that ends in a pixel shuffle, and learns the residual over bilinear
/// upsampling.
Model new_upscaler(std::int64_t width, std::int64_t depth, int scale, std::uint64_t seed) {
  Network network({3, TensorInfo::kAnySize, TensorInfo::kAnySize}, seed);
  Network::Layer x = network.normalize(network.input(), {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5});
  // The stack starts close to a linear identity, so every layer has a gradient from the first step on.
  constexpr Network::Window kHidden{.gain = 0.2, .passes_input = true};
  for (std::int64_t layer = 0; layer < depth; ++layer)
    x = network.prelu(network.convolution(x, width, layer == 0 ? Network::Window() : kHidden), 0.6F);
  x = network.pixel_shuffle(network.convolution(x, std::int64_t{3} * scale * scale, {.gain = 0.05}), scale);
  return with_picture_metadata(network.build(network.add(x, network.enlarge(network.input(), scale))), 3);
}

/// Measures detail as the sum of the green channel's absolute gradients, along a diagonal of the crop.
int detail_in(const Tensor& photo, const Crop& crop, std::int64_t side) {
  const std::int64_t channels = photo.shape()[2];
  const std::int64_t row = photo.shape()[1] * channels;
  const std::uint8_t* green = &photo.values<std::uint8_t>()[std::llround(crop.top) * row +
                                                            (std::llround(crop.left) + 1) * channels - 2];
  int sum = 0;
  for (std::int64_t i = 1; i < side; ++i, green += row + channels)
    sum += std::abs(green[channels] - green[0]) + std::abs(green[row] - green[0]);
  return sum;
}

/// Picks the most detailed of three random crops, since flat regions teach little, and flips and transposes
/// it at random. Without `rng` it picks the centre.
Crop choose_crop(const Tensor& photo, std::int64_t side, std::optional<Rng>& rng) {
  if (!rng) return Crop::centred(size_of_picture(photo), side);
  std::array<Crop, 3> crops;
  for (Crop& crop : crops) crop = Crop::random(size_of_picture(photo), side, 1, *rng);
  Crop best = std::ranges::max(crops, {}, [&](const Crop& crop) { return detail_in(photo, crop, side); });
  for (bool* turn : {&best.mirrors, &best.flips, &best.transposes}) *turn = rng->uniform_index(2) == 1;
  return best;
}

/// A sample holds the target's pixels and then the input's, in rows as long as the target's.
struct PairLayout {
  Shape target_shape() const { return {target_side, target_side, 3}; }
  Shape shape() const {
    return {target_side + divide_up(input_side * input_side, target_side), target_side, 3};
  }
  Tensor target_in(const Tensor& sample) const { return part_of(sample, 0, target_shape()); }
  Tensor input_in(const Tensor& sample) const {
    return part_of(sample, target_side * target_side * 3, {input_side, input_side, 3});
  }

  std::int64_t input_side;
  std::int64_t target_side;
};

void make_grey(Tensor& picture) {
  const std::span levels = picture.values<std::uint8_t>();
  for (std::size_t i = 0; i < levels.size(); i += 3)
    std::fill_n(&levels[i], 3, (levels[i] + 2 * levels[i + 1] + levels[i + 2] + 2) / 4);
}

Recipe::Draw draw_degraded(const std::shared_ptr<const ImageDataset>& photos, PairLayout layout,
                           double strength) {
  return [=](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const Tensor photo = (*photos)[picture];
    Tensor target = layout.target_in(sample);
    Tensor input = layout.input_in(sample);
    extract_crop(photo, choose_crop(photo, layout.target_side, rng), target);
    // Scans and old photos are grey, which few pictures of a data set are.
    if (rng && strength > 0 && rng->uniform_index(8) == 0) make_grey(target);
    Rng damage = rng.value_or(Rng(picture));
    const Degradation degradation =
        Degradation::random(strength, layout.input_side == layout.target_side, damage);
    degradation.apply(target, damage, input);
    return Recipe::Scalars{};
  };
}

Recipe::Draw draw_pair(const std::shared_ptr<const ImageDataset>& pairs, PairLayout layout) {
  return [=](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const Tensor pair = (*pairs)[picture];
    const double scale = static_cast<double>(layout.target_side) / static_cast<double>(layout.input_side);
    Crop crop = choose_crop(pair, layout.target_side, rng);
    for (double* start : {&crop.left, &crop.top}) *start = scale * std::floor(*start / scale);
    Tensor both(DataType::UInt8, {layout.target_side, layout.target_side, 6});
    extract_crop(pair, crop, both);
    Tensor input = layout.input_in(sample);
    extract_crop(both, {.step = scale}, input);
    for (std::int64_t pixel = 0; pixel < both.count() / 6; ++pixel)
      std::copy_n(&both.bytes()[pixel * 6 + 3], 3, &sample.bytes()[pixel * 3]);
    return Recipe::Scalars{};
  };
}

Model make_preprocessing(const PictureModel& model, PairLayout layout) {
  PreprocessingGraph graph(layout.shape());
  ImageBuilder& builder = graph.builder();
  const GraphValue pixels = builder.node("Reshape", {graph.pixels(), builder.integers({0, 3, -1})});
  const auto square = [&](std::int64_t first, std::int64_t side) {
    const GraphValue own = builder.slice(pixels, 2, first, side * side);
    return ImageValue{builder.node("Reshape", {own, builder.integers({0, 3, side, side})}), 3, {side, side}};
  };
  const GraphValue input =
      graph.encode(square(layout.target_side * layout.target_side, layout.input_side), model.input);
  const GraphValue target = graph.encode(square(0, layout.target_side), model.output);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe upscale_recipe(const Job& job, int threads, Notes& notes) {
  const PictureModel model(
      job.start ? *job.start
                : new_upscaler(job.width.value_or(32), job.depth.value_or(7), job.scale, job.seed),
      job.start_options);
  const std::int64_t input_side = job.side.value_or(48);
  const PairLayout layout{input_side, std::llround(static_cast<double>(input_side) * model.scale)};
  const bool has_pairs = !job.targets.empty();
  const double strength = has_pairs ? 0 : job.degradation.value_or(job.began_in_version_1 ? 0 : 1);
  if (has_pairs && model.scale != std::round(model.scale))
    fail("pairs need a model whose scale is a whole number, not {}", model.scale);
  const auto prepare = [=](const Tensor& photo, const auto& file) {
    constexpr double kMaxPixels = 1 << 20;  // Larger photos are soft or noisy at their native size.
    require_side(photo, layout.target_side, file);
    return limited(photo, kMaxPixels, layout.target_side);
  };
  const std::shared_ptr<const ImageDataset> dataset =
      has_pairs ? read_scaled_pairs(job, std::llround(model.scale), input_side, threads, notes)
                : read_photos(job.data, prepare, threads, notes);
  const TrainerOptions options{
      .loss = Loss::L1, .optimizer = {.kind = optimizer_for(job), .rate = 2e-3, .square_momentum = 0.99}};
  return {.model = model.model,
          .options = options,
          .batch = job.batch.value_or(16),
          .steps = job.steps.value_or(10000),
          .split = {dataset->size(), 0.05, 64, notes},
          .sample = layout.shape(),
          .draw = has_pairs ? draw_pair(dataset, layout) : draw_degraded(dataset, layout, strength),
          .preprocessing = make_preprocessing(model, layout),
          .make_evaluator = [model] { return make_psnr_evaluator(model); },
          .crop = layout.target_shape(),
          .variant = strength > 0 ? ", degraded" : ""};
}

}  // namespace impasto::train
