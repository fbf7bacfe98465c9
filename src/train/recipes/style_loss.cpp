#include "train/recipes/style_loss.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "runtime/internals.h"
#include "train/data/pictures.h"

namespace impasto::train {
namespace {

// The weights of the loss's terms. The style and content losses are relative errors, so that their weights
// suit any feature network. The others are differences of pixels in 0..1.
constexpr double kStyleWeight = 8;
constexpr double kContentWeight = 2.5;
constexpr double kColourWeight = 15;
constexpr double kRangeWeight = 100;
constexpr double kSteadinessWeight = 20;
/// The index of the feature map that the content loss compares, which in VGG-16 is relu2_2.
constexpr std::size_t kContentTap = 1;

/// Returns the Gram matrix of each sample's channels, averaged over the pixels, times `gain`.
GraphValue gram_matrices(ImageBuilder& builder, const GraphValue& maps, double gain) {
  const GraphValue rows = builder.node("Reshape", {maps, builder.integers({0, 0, -1})});
  const GraphValue shape{builder.node("Shape", {rows}).name, DataType::Int64};
  const GraphValue pixels = builder.cast(builder.slice(shape, 0, 2, 1), DataType::Float32);
  // Scaling before the product keeps its sums within fp16.
  const GraphValue factor = builder.node("Sqrt", {builder.node("Div", {builder.number(gain), pixels})});
  const GraphValue scaled = builder.node("Mul", {rows, factor});
  return builder.node("MatMul", {scaled, builder.transpose(scaled, {0, 2, 1})});
}

std::vector<Tensor> gram_matrices_of(const Tensor& painting, const FeatureNetwork& features) {
  ImageBuilder builder;
  const Shape& shape = painting.shape();
  const GraphValue bytes = builder.input({"painting", DataType::UInt8, {1, shape[0], shape[1], 3}});
  const ImageValue image{builder.transpose(builder.cast(bytes, DataType::Float32), {0, 3, 1, 2}), 3,
                         size_of_picture(painting)};
  for (const GraphValue& maps : features.apply(builder, image, features.size()))
    builder.output(gram_matrices(builder, maps, 1));
  Session session(Internals::make_model(std::move(builder).graph()), Device("cpu"),
                  {.precision = Precision::Fp32});
  return session.run({{"painting", part_of(painting, 0, {1, shape[0], shape[1], 3})}});
}

double frobenius_norm(const Tensor& matrix) {
  const std::span values = matrix.values<float>();
  const double norm = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0,
                                                   std::plus(), std::multiplies<double>()));
  if (!(norm > 0 && std::isfinite(norm)))
    fail("the feature network gives only zeros, NaN or infinity for the painting");
  return norm;
}

/// Scales each sample's feature maps to a mean square of 1, so that the content loss allows any contrast.
GraphValue normalised(ImageBuilder& builder, const GraphValue& maps) {
  const GraphValue power =
      builder.node("ReduceMean", {builder.node("Mul", {maps, maps}), builder.integers({1, 2, 3})});
  return builder.node("Div",
                      {maps, builder.node("Sqrt", {builder.node("Add", {power, builder.number(1e-4)})})});
}

GraphValue weighted_mean(ImageBuilder& builder, const GraphValue& values, double weight) {
  return builder.node(
      "Mul", {builder.node("ReduceMean", {values}, {{"keepdims", std::int64_t{0}}}), builder.number(weight)});
}

/// Returns `weight` times the mean squared difference.
GraphValue squared_error(ImageBuilder& builder, const GraphValue& a, const GraphValue& b, double weight) {
  const GraphValue error =
      builder.node("Mul", {builder.node("Sub", {a, b}), builder.number(std::sqrt(weight))});
  return builder.node("ReduceMean", {builder.node("Mul", {error, error})}, {{"keepdims", std::int64_t{0}}});
}

/// Returns `weight` times the mean over the samples of the Frobenius norm of their difference. Its square
/// would be quartic in the pixels, so that one photo of high contrast could wreck the network.
GraphValue mean_distance(ImageBuilder& builder, const GraphValue& a, const GraphValue& b, double weight) {
  const GraphValue error = builder.node("Sub", {a, b});
  const GraphValue squared =
      builder.node("ReduceSum", {builder.node("Mul", {error, error}), builder.integers({1, 2})});
  const GraphValue norms = builder.node("Sqrt", {builder.node("Add", {squared, builder.number(1e-4)})});
  return weighted_mean(builder, norms, weight);
}

ImageValue samples_of(ImageBuilder& builder, const ImageValue& images, std::int64_t first,
                      std::int64_t count) {
  return {builder.slice(images, 0, first, count), images.channels, images.size};
}

}  // namespace

ImageValue TwoTakes::shifted(ImageBuilder& builder, const ImageValue& images, std::int64_t length) const {
  // A network with strides repeats every four pixels. Sums of these two shifts reach all 16 phases.
  constexpr std::array kShifts{Size{1, kMaxShift}, Size{kMaxShift, 1}};
  std::vector<GraphValue> halves;
  for (std::int64_t half = 0; half < 2; ++half) {
    const std::int64_t first = photos * half / 2;
    if (const std::int64_t count = photos * (half + 1) / 2 - first; count > 0)
      halves.push_back(
          builder.crop(samples_of(builder, images, first, count), kShifts[half], {length, length}));
  }
  return {builder.concat(halves, 0), 3, {length, length}};
}

Model make_style_loss(const FeatureNetwork& features, const Tensor& painting, const PixelEncoding& encoding,
                      TwoTakes takes, StyleWeights weights) {
  constexpr double kPerLevel = 1 / (kWhite * kWhite);
  ImageBuilder builder;
  const Size size{takes.side, takes.side};
  const auto input = [&](const std::string& name, std::int64_t count, std::int64_t channels) {
    return ImageValue{builder.input({name, DataType::Float32, {count, channels, size.height, size.width}}),
                      channels, size};
  };
  const ImageValue outputs = decode(builder, input("output", 2 * takes.photos, 3), encoding);
  const ImageValue target = input("target", takes.photos, 4);
  const ImageValue photos = decode(builder, builder.channels(target, 0, 3), encoding);
  const ImageValue first = samples_of(builder, outputs, 0, takes.photos);

  // A saturating last layer would keep the output in range too, but can get stuck at white or black.
  std::vector terms{squared_error(builder, first, builder.clamp(first, 0, kWhite), kRangeWeight * kPerLevel)};
  const std::vector<Tensor> grams = gram_matrices_of(painting, features);
  const std::vector<GraphValue> maps = features.apply(builder, first, features.size());
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const double gain = 1 / frobenius_norm(grams[i]);
    const GraphValue wanted = builder.node("Mul", {builder.constant(grams[i]), builder.number(gain)});
    const double weight = kStyleWeight * weights.style / static_cast<double>(maps.size());
    terms.push_back(mean_distance(builder, gram_matrices(builder, maps[i], gain), wanted, weight));
  }

  const std::size_t tap = std::min(kContentTap, maps.size() - 1);
  const GraphValue in_photos = features.apply(builder, photos, tap + 1).back();
  const GraphValue content =
      squared_error(builder, normalised(builder, maps[tap]), normalised(builder, in_photos), kContentWeight);

  // Gram matrices alone would give every photo the painting's colours, in the painting's proportions.
  const Shape block(2, std::min<std::int64_t>(16, takes.side));
  const auto pooled = [&](const ImageValue& image) {
    return builder.node("AveragePool", {image}, {{"kernel_shape", block}, {"strides", block}});
  };
  const GraphValue colour =
      squared_error(builder, pooled(first), pooled(photos), kColourWeight * weights.colour * kPerLevel);

  // A squared error would hardly see a flicker of a few levels.
  const std::int64_t shared = takes.side - TwoTakes::kMaxShift;
  const ImageValue second =
      builder.crop(samples_of(builder, outputs, takes.photos, takes.photos), {}, {shared, shared});
  const GraphValue change =
      builder.node("Abs", {builder.node("Sub", {takes.shifted(builder, first, shared), second})});
  const GraphValue flicker = weighted_mean(builder, change, kSteadinessWeight * weights.steadiness / kWhite);

  // The photo itself meets these three so well that a network would stay there. So they start out weak, and
  // reach their full weight after 30% of the run.
  const ImageValue progress = builder.crop(builder.channels(target, 3, 1), {}, {1, 1});
  const GraphValue ramp = weighted_mean(builder, builder.clamp(builder.affine(progress, 4, -0.2), 0.1, 1), 1);
  terms.push_back(builder.node("Mul", {builder.node("Sum", {content, colour, flicker}), ramp}));
  builder.output(builder.node("Sum", terms));
  return Internals::make_model(std::move(builder).graph());
}

}  // namespace impasto::train
