#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/shape.h"
#include "frames/signature/ranges.h"
#include "impasto/network.h"
#include "train/recipes/evaluators.h"
#include "train/recipes/labelled_dataset.h"

namespace impasto::train {
namespace {

/// Standardises the input by each channel's mean and standard deviation, which are estimated from a subset of
/// the training pictures.
Network::Layer normalized(Network& network, const LabelledDataset& data) {
  constexpr std::int64_t kMaxSamples = 2000;
  constexpr double kMinDeviation = 0.01;
  const std::int64_t channels = data.shape[2];
  const std::int64_t count = std::min(std::ssize(data.split.training), kMaxSamples);
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  Tensor sample(DataType::UInt8, data.shape);
  for (std::int64_t i = 0; i < count; ++i) {
    extract_crop(data.picture(data.split.training[i * std::ssize(data.split.training) / count]), {}, sample);
    for (std::int64_t k = 0; const std::uint8_t level : sample.values<std::uint8_t>()) {
      sums[k % channels] += level / kWhite;
      squares[k++ % channels] += level / kWhite * level / kWhite;
    }
  }
  const auto pixels = static_cast<double>(count * data.shape[0] * data.shape[1]);
  std::vector<float> means;
  std::vector<float> deviations;
  for (std::int64_t c = 0; c < channels; ++c) {
    const double mean = sums[c] / pixels;
    means.push_back(static_cast<float>(mean));
    deviations.push_back(
        static_cast<float>(std::max(kMinDeviation, std::sqrt(std::abs(squares[c] / pixels - mean * mean)))));
  }
  return network.normalize(network.input(), means, deviations);
}

/// Builds a small CNN: blocks of convolution, max pooling and ReLU until the feature map is small, and then
/// two dense layers.
Model new_classifier(const LabelledDataset& data, std::int64_t width, std::uint64_t seed) {
  using enum Network::Activation;
  constexpr std::int64_t kSmallSide = 7;
  constexpr std::int64_t kMaxChannels = 128;
  constexpr std::int64_t kFeatures = 128;
  Network network({data.shape[2], data.shape[0], data.shape[1]}, seed);
  Network::Layer x = normalized(network, data);
  for (; std::min(x.shape[2], x.shape[3]) > kSmallSide; width = std::min(2 * width, kMaxChannels))
    x = network.activate(network.max_pool(network.convolution(x, width, {})), Relu);
  x = network.dense(network.activate(network.dense(x, kFeatures), Relu), std::ssize(data.classes));
  return with_picture_metadata(network.build(network.activate(x, Softmax)), data.shape[2]);
}

std::optional<Size> wanted_size(const TrainingJob& job) {
  if (job.side) return Size{*job.side, *job.side};
  if (!job.start) return std::nullopt;
  const Shape& shape = job.start->info().inputs.at(0).shape;
  if (shape.size() != 4 || (shape[1] != 1 && shape[1] != 3))
    fail("a classifier takes [N, C, H, W] with one channel or three, not {}", to_string(shape));
  return std::min(shape[2], shape[3]) > 0 ? std::optional(Size{shape[3], shape[2]}) : std::nullopt;
}

Model make_preprocessing(const TrainingJob& job, const Model& model, const Shape& sample) {
  const FrameOptions options = with_metadata(job.start_options, model.info());
  const std::int64_t channels = model.info().inputs[0].shape.at(1);
  PreprocessingGraph graph(sample);
  ImageBuilder& builder = graph.builder();
  ImageValue pixels = graph.pixels();
  if (channels < pixels.channels) pixels = builder.mix(pixels, std::array{0.299, 0.587, 0.114});
  if (channels > pixels.channels)
    pixels = builder.join_channels(pixels, builder.join_channels(pixels, pixels));
  const GraphValue input = graph.encode(
      pixels,
      {explicit_normalization(options, DataType::Float32).value_or(Normalization::unit()).encoding(channels),
       options.bgr.value_or(false)});
  const GraphValue labels =
      builder.cast(builder.node("Reshape", {graph.scalar(0), builder.integers({-1})}), DataType::Int64);
  return std::move(graph).finish(input, labels);
}

void check_classes(const Model& model, const LabelledDataset& data) {
  const TensorInfo& input = model.info().inputs[0];
  const Tensor picture(input.type, {1, input.shape.at(1), data.shape[0], data.shape[1]});
  const Shape scores = Session(model, Device("cpu", 1)).prepare({{input.name, picture}}).outputs[0].shape;
  if (scores.size() != 2 || scores[1] < std::ssize(data.classes))
    fail("the model gives {}, and not a score for each of {} classes", to_string(scores),
         data.classes.size());
}

}  // namespace

Recipe classify_recipe(const Job& job, int threads, Notes& notes) {
  constexpr std::int64_t kEpochs = 4;
  constexpr std::int64_t kMinSteps = 600;
  constexpr std::int64_t kShiftDivisor = 24;  // A random shift is at most the side divided by this.
  const auto data = std::make_shared<const LabelledDataset>(
      read_labelled_dataset(job.data, wanted_size(job), threads, notes));
  if (job.start) check_classes(*job.start, *data);
  const Model model = with_metadata_entries(
      job.start ? *job.start : new_classifier(*data, job.width.value_or(16), job.seed),
      {{"classes",
        nlohmann::json(data->classes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}});
  const std::int64_t batch = job.batch.value_or(64);
  const auto draw = [data](std::int64_t picture, std::optional<Rng> rng, Tensor& sample) {
    const auto shift = [&](int axis) {
      const std::int64_t max_shift = data->shape[axis] / kShiftDivisor;
      return rng ? static_cast<double>(rng->uniform_index(2 * max_shift + 1) - max_shift) : 0;
    };
    extract_crop(data->picture(picture), {shift(1), shift(0)}, sample);
    return Recipe::Scalars{static_cast<float>(data->labels[picture])};
  };
  const TrainerOptions options{.loss = Loss::CrossEntropy, .optimizer = {.rate = 2e-3}};
  return {.model = model,
          .options = options,
          .batch = batch,
          .steps = job.steps.value_or(
              std::max(divide_up(kEpochs * std::ssize(data->split.training), batch), kMinSteps)),
          .split = data->split,
          .sample = data->shape,
          .draw = draw,
          .preprocessing = make_preprocessing(job, model, data->shape),
          .make_evaluator = [data] { return make_accuracy_evaluator(std::ssize(data->classes)); }};
}

}  // namespace impasto::train
