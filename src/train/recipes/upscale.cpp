#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "impasto/network.h"
#include "train/data/album.h"
#include "train/recipes/exams.h"

namespace impasto::train {
namespace {

/// It learns what a bilinear enlargement lacks.
Model new_upscaler(std::int64_t width, int scale, std::uint64_t seed) {
  constexpr int kLayers = 7;
  Network network({3, TensorInfo::kAnySize, TensorInfo::kAnySize}, seed);
  Network::Layer x = network.normalize(network.input(), {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5});
  for (int layer = 0; layer < kLayers; ++layer)
    x = network.activate(network.convolution(x, width, {}), Network::Activation::PRelu);
  x = network.pixel_shuffle(network.convolution(x, std::int64_t{3} * scale * scale, {.gain = 0.05}), scale);
  return with_picture_metadata(network.build(network.add(x, network.enlarge(network.input(), scale))), 3);
}

/// Large photos are soft or noisy at their own size, and have little to teach there.
Tensor read_sharp(const std::filesystem::path& file, std::int64_t least_side) {
  constexpr double kPixels = 1 << 20;
  const Tensor photo = read_rgb(file);
  const auto [width, height] = size_of_picture(photo);
  if (std::min(width, height) < least_side)
    fail("{} is {}x{}, and a sample needs {} pixels a side", file.string(), width, height, least_side);
  return scaled(photo, std::min(1.0, std::sqrt(kPixels / static_cast<double>(width * height))), least_side);
}

/// The steps between neighbours, along a diagonal of the cut.
int detail_in(const Tensor& photo, const Cut& cut, std::int64_t side) {
  const std::int64_t row = photo.shape()[1] * 3;
  const std::uint8_t* green =
      &photo.values<std::uint8_t>()[std::llround(cut.top) * row + std::llround(cut.left) * 3 + 1];
  int sum = 0;
  for (std::int64_t i = 1; i < side; ++i, green += row + 3)
    sum += std::abs(green[3] - green[0]) + std::abs(green[row] - green[0]);
  return sum;
}

/// Of a few places, the one with the most detail: a clear sky needs no network.
Cut choose_cut(const Tensor& photo, std::int64_t side, Rng rng) {
  std::array<Cut, 3> cuts;
  for (Cut& cut : cuts) cut = Cut::anywhere(size_of_picture(photo), side, 1, rng);
  Cut best = std::ranges::max(cuts, {}, [&](const Cut& cut) { return detail_in(photo, cut, side); });
  for (bool* turn : {&best.mirrors, &best.flips, &best.transposes}) *turn = rng.uniform_index(2) == 1;
  return best;
}

Model prepare(const PictureModel& model, const Shape& sample, std::int64_t small_side) {
  Preparation graph(sample);
  GraphWriter& writer = graph.writer();
  const std::string shrunk = writer.node(
      "Resize", {graph.pixels().name, "", "", writer.integers({small_side, small_side})},
      {{"axes", Shape{2, 3}}, {"mode", "cubic"}, {"antialias", std::int64_t{1}}, {"cubic_coeff_a", -0.5F}});
  const Planes small = writer.apply("Round", writer.clamp({shrunk, 3, {small_side, small_side}}, 0, kWhite));
  const std::string input = graph.encode(small, model.input);
  const std::string target = graph.encode(graph.pixels(), model.output);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe upscale_recipe(const TrainingJob& job, int threads, Notes& notes) {
  const PictureModel model(job.start ? *job.start : new_upscaler(job.width.value_or(32), job.scale, job.seed),
                           job.start_options);
  const std::int64_t small_side = job.side.value_or(48);
  const std::int64_t side = std::llround(static_cast<double>(small_side) * model.scale);
  const auto album = std::make_shared<Album>(
      required_pictures(job.data), [=](const auto& file) { return read_sharp(file, side); }, threads, notes);
  const auto draw = [=](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const Tensor photo = (*album)[picture];
    cut_out(photo, rng ? choose_cut(photo, side, *rng) : Cut::middle(size_of_picture(photo), side), sample);
    return Recipe::Numbers{};
  };
  const Shape sample{side, side, 3};
  const TrainerOptions options{.loss = Loss::L1, .optimizer = {.rate = 2e-3, .square_momentum = 0.99}};
  return {.model = model.model,
          .options = options,
          .batch = job.batch.value_or(16),
          .steps = job.steps.value_or(10000),
          .split = {album->size(), 0.05, 64, notes},
          .sample = sample,
          .draw = draw,
          .preparation = prepare(model, sample, small_side),
          .new_exam = [model] { return picture_exam(model); }};
}

}  // namespace impasto::train
