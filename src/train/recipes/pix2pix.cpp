// The pix2pix recipe: a U-Net generator, trained with an L1 loss against a conditional PatchGAN
// discriminator.
#include "base/fail.h"
#include "effects/filters.h"
#include "formats/pict.h"
#include "frames/metadata.h"
#include "impasto/network.h"
#include "runtime/internals.h"
#include "train/data/degradation.h"
#include "train/model_bytes.h"
#include "train/recipes/evaluators.h"
#include "train/recipes/paired_dataset.h"

namespace impasto::train {
namespace {

constexpr std::int64_t kGeneratorSide = 256;
/// Scale augmentation: a crop covers between 1 and this many source pixels per output pixel.
constexpr double kJitter = 1.125;

/// Builds a U-Net that enlarges by interpolation, since transposed convolutions leave a grid. Only its coarse
/// levels have norms: at a fine one, a network learns to steer the norm's statistics with a bright blot.
Model new_generator(std::int64_t side, std::int64_t width, std::uint64_t seed) {
  using enum Network::Activation;
  using Layer = Network::Layer;
  constexpr std::array kWidths{1, 2, 3, 5, 7, 7};
  constexpr std::size_t kFirstNormed = 4;
  Network network({3, side, side}, seed);
  const auto block = [&](const Layer& x, std::size_t level) {
    const bool is_normed = level >= kFirstNormed;
    // Zero padding keeps a flat picture from reaching a norm flat, where its gradient would explode.
    const Layer sums = network.convolution(x, kWidths[level] * width,
                                           {.has_bias = !is_normed, .gain = 1.3, .reflects = !is_normed});
    return network.activate(is_normed ? network.instance_norm(sums) : sums, LeakyRelu);
  };
  std::vector<Layer> encoded{block(network.input(), 0)};
  for (std::size_t level = 1; level < kWidths.size(); ++level)
    encoded.push_back(block(network.average_pool(encoded.back()), level));
  Layer x = block(encoded.back(), kWidths.size() - 1);
  for (std::size_t level = kWidths.size() - 1; level-- > 0;)
    x = block(network.join(network.enlarge(x, 2), encoded[level]), level);
  x = network.convolution(block(x, 0), 3, {.gain = 0.3, .reflects = true});
  return with_metadata_entries(network.build(network.activate(x, Tanh)),
                               {{"Image.NominalPixelRange", "Normalized_1_1"}});
}

/// Builds the one network that a .pict file can hold.
Model new_pict_generator(std::int64_t width, Rng rng) {
  // A uniform distribution with this bound has a standard deviation of 0.02.
  constexpr double kBound = 0.035;
  Graph graph = blank_generator(width);
  graph.producer = "Impasto";
  graph.inputs[0].shape[0] = graph.outputs[0].shape[0] = TensorInfo::kAnySize;
  for (auto& [name, weights] : graph.constants) {
    if (name.ends_with("kernel")) rng.fill(weights.values<float>(), -kBound, kBound);
    if (name.ends_with("gamma")) std::ranges::fill(weights.values<float>(), 1);
  }
  return Internals::make_model(std::move(graph));
}

/// Builds a PatchGAN discriminator with a receptive field of 70x70 pixels.
Model new_critic(std::int64_t width, std::uint64_t seed) {
  using enum Network::Activation;
  constexpr double kGain = 0.6;
  Network network({6, TensorInfo::kAnySize, TensorInfo::kAnySize}, seed);
  Network::Layer x =
      network.activate(network.convolution(network.input(), width, {4, 2, true, kGain}), LeakyRelu);
  for (const int stride : {2, 2, 1})
    x = network.activate(network.instance_norm(network.convolution(x, width *= 2, {4, stride, false, kGain})),
                         LeakyRelu);
  return network.build(network.convolution(x, 1, {4, 1, true, kGain}));
}

/// Detects edges as the edge effect does. A sample's two scalars are its threshold and the amount of blur
/// that is applied first.
ImageValue edges_of(PreprocessingGraph& graph) {
  ImageBuilder& builder = graph.builder();
  const ImageValue& photo = graph.pixels();
  const ImageValue blurred{
      builder.node("AveragePool", {photo}, {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}}), 3,
      photo.size};
  const GraphValue step = builder.node("Mul", {graph.scalar(0), builder.number(effects::kEdgeUnit)});
  const ImageValue lines =
      effects::find_edges(builder, effects::crossfade(builder, photo, blurred, graph.scalar(1)),
                          builder.node("Mul", {step, step}), builder.number(0));
  return {builder.concat({lines, lines, lines}, 1), 3, photo.size};
}

/// Gives a pair's input the faults that a feedback loop accumulates: blur, noise, and a drift of colour and
/// contrast. A model that has learned to undo them keeps its own results from decaying.
void add_drift(Tensor& pair, Rng rng) {
  Tensor input(DataType::UInt8, {pair.shape()[0], pair.shape()[1], 3});
  extract_crop(pair, {}, input);
  const Degradation damage{
      .blur = rng.uniform(0.1, 2), .noise = rng.uniform(0, 16), .is_noise_grey = rng.uniform_index(2) == 1};
  damage.apply(input, rng.split(0), input);
  constexpr double kGrey = kWhite / 2;
  const double contrast = rng.uniform(0.7, 1.3);
  const std::array centres{kGrey + rng.uniform(-25, 25), kGrey + rng.uniform(-25, 25),
                           kGrey + rng.uniform(-25, 25)};
  const std::span from = input.values<std::uint8_t>();
  const std::span to = pair.values<std::uint8_t>();
  for (std::size_t i = 0; i < from.size(); ++i)
    to[i / 3 * 6 + i % 3] = static_cast<std::uint8_t>(
        std::clamp<double>((from[i] - kGrey) * contrast + centres[i % 3], 0, kWhite));
}

Model make_preprocessing(const PictureModel& model, const Shape& sample, bool are_edges) {
  PreprocessingGraph graph(sample);
  ImageBuilder& builder = graph.builder();
  const GraphValue input =
      graph.encode(are_edges ? edges_of(graph) : builder.channels(graph.pixels(), 0, 3), model.input);
  const GraphValue target = graph.encode(builder.channels(graph.pixels(), sample[2] - 3, 3), model.output);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe pix2pix_recipe(const Job& job, int threads, Notes& notes) {
  const std::int64_t width = job.width.value_or(16);
  const std::int64_t side = job.side.value_or(kGeneratorSide);
  const bool is_pict = job.began_in_version_1 || has_pict_ending(job.output);
  if (const std::int64_t step = is_pict ? kGeneratorSide : 64; !job.start && side % step != 0)
    fail("this generator takes sides in multiples of {}, not {}", step, side);
  const PictureModel model(job.start ? *job.start
                           : is_pict ? new_pict_generator(width, Rng(job.seed))
                                     : new_generator(side, width, job.seed),
                           job.start_options);
  if (model.scale != 1) fail("pix2pix keeps a picture's size, but this model scales it by {}", model.scale);

  const PairedDataset pairs =
      read_paired_dataset(job, std::llround(static_cast<double>(side) * kJitter * job.zoom), threads, notes);
  const bool drifts = job.pairs == TrainingJob::Pairs::NextFrame;
  const auto draw = [=, threshold = job.edge_threshold](std::int64_t picture, std::optional<Rng> rng,
                                                        Tensor& sample) {
    const Tensor pixels = (*pairs.dataset)[picture];
    const Size size = size_of_picture(pixels);
    Crop crop =
        rng ? Crop::random(size, side, rng->uniform(1, kJitter), *rng) : Crop::centred(size, side, kJitter);
    // A mirrored clip would move the other way, and the model would learn to stand still between the two.
    crop.mirrors = rng && !drifts && rng->uniform_index(2) == 1;
    extract_crop(pixels, crop, sample);
    if (rng && drifts) add_drift(sample, rng->split(0));
    // People draw fewer lines than a photo has, so some samples keep only their strongest edges.
    return rng ? Recipe::Scalars{static_cast<float>(threshold * std::exp2(rng->uniform(-0.7, 0.8))),
                                 static_cast<float>(rng->uniform_index(3) > 0)}
               : Recipe::Scalars{static_cast<float>(threshold)};
  };
  const Shape sample{side, side, pairs.are_edges ? 3 : 6};
  const double white = model.output.normalization.gain[0] * kWhite;
  const TrainerOptions options{.loss = Loss::L1,
                               .optimizer = {.rate = 5e-4, .momentum = 0.5},
                               .critic = new_critic(2 * width, job.seed + 1),
                               .loss_weight = (is_pict ? 60 : 200) / std::abs(white)};
  FrameOptions stored{.edges = {.size = Size{side, side}}};
  if (pairs.are_edges) stored.edges = {job.edge_threshold, 1, stored.edges.size};
  return {.model = with_options(model.model, stored),
          .options = options,
          .batch = job.batch.value_or(4),
          .steps = job.steps.value_or(10000),
          .split = {pairs.dataset->size(), 0.02, 64, notes},
          .sample = sample,
          .draw = draw,
          .preprocessing = make_preprocessing(model, sample, pairs.are_edges),
          .make_evaluator = [model] { return make_psnr_evaluator(model); }};
}

}  // namespace impasto::train
