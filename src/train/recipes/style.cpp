// The recipe for style networks, which paint any photo in the manner of one painting.
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/shape.h"
#include "impasto/network.h"
#include "train/data/degradation.h"
#include "train/data/image_dataset.h"
#include "train/recipes/evaluators.h"
#include "train/recipes/style_loss.h"

namespace impasto::train {
namespace {

/// Builds a network that does most of its work at a quarter of the picture's size. It enlarges by
/// interpolation, since a transposed convolution would leave a grid.
Model new_painter(std::int64_t width, std::int64_t blocks, std::uint64_t seed) {
  using Layer = Network::Layer;
  Network network({3, TensorInfo::kAnySize, TensorInfo::kAnySize}, seed);
  const auto normed = [&](const Layer& x, std::int64_t channels, int stride = 1) {
    return network.instance_norm(
        network.convolution(x, channels, {.stride = stride, .has_bias = false, .reflects = true}));
  };
  const auto relu = [&](const Layer& x) { return network.activate(x, Network::Activation::Relu); };
  const Layer centred = network.normalize(network.input(), {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5});
  Layer x = relu(normed(relu(normed(relu(normed(centred, width)), 2 * width, 2)), 3 * width, 2));
  for (std::int64_t block = 0; block < blocks; ++block)
    x = network.add(x, normed(relu(normed(x, 3 * width)), 3 * width));
  for (const std::int64_t channels : {2 * width, width}) x = relu(normed(network.enlarge(x, 2), channels));
  // The last layers see the photo's own colours too, which the norms have removed.
  x = relu(network.convolution(network.join(x, centred), width, {.reflects = true}));
  x = network.convolution(network.join(x, centred), 3, {.taps = 1, .gain = 0.5});
  return with_picture_metadata(network.build(network.normalize(x, {-1, -1, -1}, {2, 2, 2})), 3);
}

// Strokes that are much larger than a feature's receptive field would not be learned.
constexpr double kMaxPaintingPixels = 640 * 640;
constexpr std::int64_t kMinPaintingSide = 32;

std::string describe_painting(const Tensor& painting) {
  const std::span levels = painting.values<std::uint8_t>();
  return fmt::format(", for a painting of {} and mean level {}", to_string(painting.shape()),
                     std::accumulate(levels.begin(), levels.end(), std::int64_t{0}) / painting.count());
}

/// Gives a take the noise of a video's frame. No take is without noise, since the gradient of an instance
/// norm explodes on a flat picture.
void record(const Tensor& scene, Rng rng, bool is_compressed, Tensor& take) {
  Degradation degradation{.noise = rng.uniform(1, 3), .is_noise_grey = rng.uniform_index(2) == 1};
  if (is_compressed) degradation.jpeg_quality = 80 + rng.uniform_index(20);
  degradation.apply(scene, rng, take);
}

/// A sample holds the first take above the second, each with room for the shift.
Model make_preprocessing(const PictureModel& model, const Shape& sample, TwoTakes takes) {
  PreprocessingGraph graph(sample);
  ImageBuilder& builder = graph.builder();
  const ImageValue first = builder.crop(graph.pixels(), {}, {takes.side, takes.side});
  const ImageValue below = builder.crop(graph.pixels(), {0, sample[1]}, {sample[1], sample[1]});
  const ImageValue both{builder.concat({first, takes.shifted(builder, below, takes.side)}, 0), 3, first.size};
  const GraphValue input = graph.encode(both, model.input);
  const GraphValue zeros = builder.affine(builder.channels(first, 0, 1), 0);
  const GraphValue progress = builder.node("Add", {zeros, graph.scalar(RawBatch::kProgress)});
  const GraphValue target = builder.concat({graph.encode(first, model.output), progress}, 1);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe style_recipe(const Job& job, int threads, Notes& notes) {
  if (job.style.empty()) fail("name the painting to imitate with --style");
  if (job.features.empty()) fail("name a feature network, such as VGG-16 as an ONNX file, with --features");
  const TwoTakes takes{job.batch.value_or(4), job.side.value_or(192)};
  if (takes.side % 4 != 0 || takes.side < 16)
    fail("a style's side is a multiple of 4 from 16 on, not {}", takes.side);
  const PictureModel model(
      job.start ? *job.start : new_painter(job.width.value_or(16), job.depth.value_or(4), job.seed),
      job.start_options);
  if (model.scale != 1) fail("a style keeps a picture's size, but this model scales it by {}", model.scale);
  const Tensor painting = limited(read_rgb(job.style), kMaxPaintingPixels, kMinPaintingSide);
  const Model loss = make_style_loss(
      FeatureNetwork(job.features), painting, model.output, takes,
      {job.style_weight.value_or(1), job.colour_weight.value_or(1), job.steadiness.value_or(1)});

  const std::int64_t side = takes.side + TwoTakes::kMaxShift;
  const std::int64_t short_side = std::llround(static_cast<double>(side) * job.zoom);
  const auto photos = read_photos(job.data, fitting(short_side), threads, notes);
  const auto draw = [=](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const Tensor photo = (*photos)[picture];
    Crop crop = rng ? Crop::random(size_of_picture(photo), side, 1, *rng)
                    : Crop::centred(size_of_picture(photo), side);
    crop.mirrors = rng && rng->uniform_index(2) == 1;
    Tensor first = part_of(sample, 0, {side, side, 3});
    Tensor second = part_of(sample, first.count(), first.shape());
    extract_crop(photo, crop, first);
    record(first, rng.value_or(Rng(picture)).split(1), /*is_compressed=*/true, second);
    record(first, rng.value_or(Rng(picture)).split(0), /*is_compressed=*/false, first);
    return Recipe::Scalars{};
  };
  const Shape sample{2 * side, side, 3};
  return {.model = model.model,
          .options = {.optimizer = {.kind = optimizer_for(job), .rate = 3e-3, .square_momentum = 0.99},
                      .criterion = loss},
          .batch = takes.photos,
          .steps = job.steps.value_or(10000),
          .split = {photos->size(), 0.02, 8, notes},
          .sample = sample,
          .draw = draw,
          .preprocessing = make_preprocessing(model, sample, takes),
          .make_evaluator = [model, loss] { return make_criterion_evaluator(model, loss); },
          .crop = Shape{side, side, 3},
          .variant = describe_painting(painting)};
}

}  // namespace impasto::train
