// Networks with seeded random weights, and frames for them. The tests run on a GPU if there is one.
#pragma once

#include <random>

#include "frames/canvas.h"
#include "impasto/effects.h"

namespace impasto {

inline Tensor noise_frame(Size size, unsigned seed = 0) {
  std::mt19937 random(seed);
  Tensor frame(DataType::UInt8, {size.height, size.width, 3});
  std::ranges::generate(frame.values<std::uint8_t>(), [&] { return random() % 256; });
  return frame;
}

/// Returns the maximum absolute difference between two frames.
inline float distance(const Tensor& a, const Tensor& b) {
  const std::vector<float> first = floats_of(a);
  const std::vector<float> second = floats_of(b);
  EXPECT_EQ(a.shape(), b.shape());
  float largest = 0;
  for (std::size_t i = 0; i < first.size(); ++i) largest = std::max(largest, std::abs(first[i] - second[i]));
  return largest;
}

/// Returns a small style transfer network, with every kind of layer whose weights a plan folds or repacks.
inline Model style_network(unsigned seed) {
  using Numbers = std::vector<std::int64_t>;
  std::mt19937 random(seed);
  ModelBuilder builder;
  int count = 0;
  const auto weights = [&](const Shape& shape, float centre, float spread) {
    Tensor tensor(DataType::Float32, shape);
    std::ranges::generate(tensor.values<float>(),
                          [&] { return centre + std::uniform_real_distribution(-spread, spread)(random); });
    return builder.constant(tensor, "w" + std::to_string(count++));
  };
  const auto convolve = [&](const std::string& x, std::int64_t from, std::int64_t to, std::int64_t stride = 1,
                            std::int64_t groups = 1) {
    return builder.add(
        "Conv",
        {x,
         weights({to, from / groups, 3, 3}, 0,
                 0.7F / std::sqrt(static_cast<float>(from) / static_cast<float>(groups))),
         weights({to}, 0, 0.3F)},
        {{"pads", Numbers{1, 1, 1, 1}}, {"strides", Numbers{stride, stride}}, {"group", groups}});
  };
  const auto normalise = [&](const std::string& x, std::int64_t channels) {
    return builder.add("InstanceNormalization",
                       {x, weights({channels}, 1, 0.5F), weights({channels}, 0, 0.5F)});
  };
  const auto constant = [&](const Shape& shape, const std::vector<float>& values) {
    return builder.constant(Tensor::floats(shape, values));
  };

  std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
  x = builder.add("Relu", {normalise(convolve(x, 3, 16, 2), 16)});
  x = builder.add("BatchNormalization",
                  {convolve(x, 16, 32, 2), weights({32}, 1, 0.5F), weights({32}, 0, 0.5F),
                   weights({32}, 0, 0.5F), weights({32}, 1, 0.8F)});
  x = builder.add("PRelu", {x, weights({32, 1, 1}, 0.2F, 0.2F)});
  x = builder.add("Add", {x, normalise(convolve(convolve(x, 32, 32, 1, 32), 32, 32), 32)});
  x = builder.add("Mul", {convolve(builder.add("Resize", {x, "", constant({4}, {1, 1, 2, 2})}), 32, 16),
                          constant({}, {0.5F})});
  x = builder.add("DepthToSpace", {convolve(x, 16, 12)}, {{"blocksize", std::int64_t{2}}});
  builder.output("y", builder.add("Sigmoid", {x}));
  return builder.build();
}

}  // namespace impasto
