#include "base/fail.h"
#include "effects/filters.h"
#include "formats/pict.h"
#include "frames/metadata.h"
#include "impasto/network.h"
#include "runtime/internals.h"
#include "train/recipes/exams.h"
#include "train/recipes/pairs.h"

namespace impasto::train {
namespace {

constexpr std::int64_t kGeneratorSide = 256;
/// A sample covers from its own size of the picture up to this times that.
constexpr double kJitter = 1.125;

Model new_generator(std::int64_t width, Rng rng) {
  constexpr double kBound = 0.035;  // A deviation of 0.02.
  Graph graph = blank_generator(width);
  graph.producer = "Impasto";
  graph.inputs[0].shape[0] = graph.outputs[0].shape[0] = TensorInfo::kAnySize;
  for (auto& [name, weights] : graph.constants) {
    if (name.ends_with("kernel")) rng.fill(weights.values<float>(), -kBound, kBound);
    if (name.ends_with("gamma")) std::ranges::fill(weights.values<float>(), 1);
  }
  return Internals::make_model(std::move(graph));
}

/// It scores each patch of 70 pixels a side.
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

/// As the effect finds them. A sample's numbers are its threshold, and how much it is blurred first.
Planes edges_of(Preparation& graph) {
  GraphWriter& writer = graph.writer();
  const Planes& photo = graph.pixels();
  const Planes blurred{
      writer.node("AveragePool", {photo.name}, {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}}),
      3, photo.size};
  const std::string step = writer.node("Mul", {graph.number(0), writer.number(effects::kEdgeUnit)});
  const Planes lines =
      effects::find_edges(writer, effects::crossfade(writer, photo, blurred, graph.number(1)),
                          writer.node("Mul", {step, step}), writer.number(0));
  return {writer.concat({lines.name, lines.name, lines.name}, 1), 3, photo.size};
}

Model prepare(const PictureModel& model, const Shape& sample, bool are_edges) {
  Preparation graph(sample);
  GraphWriter& writer = graph.writer();
  const std::string input =
      graph.encode(are_edges ? edges_of(graph) : writer.channels(graph.pixels(), 0, 3), model.input);
  const std::string target = graph.encode(writer.channels(graph.pixels(), sample[2] - 3, 3), model.output);
  return std::move(graph).finish(input, target);
}

}  // namespace

Recipe pix2pix_recipe(const TrainingJob& job, int threads, Notes& notes) {
  const std::int64_t width = job.width.value_or(16);
  const std::int64_t side = job.side.value_or(kGeneratorSide);
  if (!job.start && side % kGeneratorSide != 0)
    fail("a generator takes sides in multiples of {}, not {}", kGeneratorSide, side);
  const PictureModel model(job.start ? *job.start : new_generator(width, Rng(job.seed)), job.start_options);
  if (model.scale != 1) fail("pix2pix keeps a picture's size, but this model scales it by {}", model.scale);

  const Pairs pairs =
      read_pairs(job, std::llround(static_cast<double>(side) * kJitter * job.zoom), threads, notes);
  const auto draw = [=, threshold = job.edge_threshold](std::int64_t picture, std::optional<Rng> rng,
                                                        Tensor& sample) {
    const Tensor pixels = (*pairs.album)[picture];
    const Size size = size_of_picture(pixels);
    Cut cut =
        rng ? Cut::anywhere(size, side, rng->uniform(1, kJitter), *rng) : Cut::middle(size, side, kJitter);
    cut.mirrors = rng && rng->uniform_index(2) == 1;
    cut_out(pixels, cut, sample);
    // People draw fewer lines than a photo has, so some samples keep only their strongest edges.
    return rng ? Recipe::Numbers{static_cast<float>(threshold * std::exp2(rng->uniform(-0.7, 0.8))),
                                 static_cast<float>(rng->uniform_index(3) > 0)}
               : Recipe::Numbers{static_cast<float>(threshold)};
  };
  const Shape sample{side, side, pairs.are_edges ? 3 : 6};
  const double white = model.output.from_levels.gain[0] * kWhite;
  const TrainerOptions options{.loss = Loss::L1,
                               .optimizer = {.rate = 5e-4, .momentum = 0.5},
                               .critic = new_critic(2 * width, job.seed + 1),
                               .loss_weight = 60 / std::abs(white)};
  FrameOptions stored{.edges = {.size = Size{side, side}}};
  if (pairs.are_edges) stored.edges = {job.edge_threshold, 1, stored.edges.size};
  return {.model = with_options(model.model, stored),
          .options = options,
          .batch = job.batch.value_or(4),
          .steps = job.steps.value_or(10000),
          .split = {pairs.album->size(), 0.02, 64, notes},
          .sample = sample,
          .draw = draw,
          .preparation = prepare(model, sample, pairs.are_edges),
          .new_exam = [model] { return picture_exam(model); }};
}

}  // namespace impasto::train
