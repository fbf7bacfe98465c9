#include "backends/conformance.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/typical_layers.h"

namespace impasto {
namespace {

TEST_P(Conformance, TypicalLayers) {
  unsigned seed = 0;
  for (const auto& [name, recipe] : typical_layers()) {
    SCOPED_TRACE(name);
    Case data = start(++seed);
    const Convolution conv = build(data, recipe);
    if (is_unfused(recipe) || accepts(conv)) check(data, conv, Agreement::Gemm);
  }
}

TEST(CpuConvolution, GivesTheSameBitsWithAnyNumberOfThreads) {
  const std::shared_ptr<Backend> one = open_cpu_backend(1);
  const std::shared_ptr<Backend> many = open_cpu_backend(16);
  unsigned seed = 0;
  for (const Layer& layer : typical_layers()) {
    Case data(++seed, false);
    const Convolution conv = build(data, layer.recipe);
    if (!one->accepts(conv, Precision::Fp32)) continue;
    const auto result = [&](Backend& backend) {
      WeightCache weights;
      return run_kernel(backend, *backend.compile(conv, {data.program(), Precision::Fp32, weights}),
                        data.memory());
    };
    EXPECT_TRUE(result(*one) == result(*many)) << layer.name;
  }
}

TEST_P(Conformance, UnfusedConvolutions) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Case data = start(seed);
    const Convolution conv = build(data, random_recipe(data, false));
    check(data, conv, Agreement::Gemm);
  }
}

TEST_P(Conformance, FusedConvolutions) {
  constexpr unsigned kCases = 350;
  unsigned accepted = 0;
  for (unsigned seed = 0; seed < kCases; ++seed) {
    Case data = start(seed);
    const Convolution conv = build(data, random_recipe(data, true));
    if (!accepts(conv)) continue;
    ++accepted;
    check(data, conv, Agreement::Gemm);
  }
  EXPECT_GT(accepted, kCases / 4) << "too few fusions are accepted for this test to mean much";
}

/// Returns a layer of a transformer or a gated network, which is a depthwise one, a linear one or an MLP.
ConvolutionRecipe random_block_layer(Case& data) {
  const int channels = data.one_of({4, 8, 20, 32, 48, 64, 180});
  const Arrangement arrangement = data.one_of({Arrangement::Dense, Arrangement::Aligned});
  ConvolutionRecipe recipe{.rows = data.one_of({1, 7, 18}),
                           .columns = data.one_of({5, 16, 35}),
                           .sources = {{.channels = channels, .arrangement = arrangement}},
                           .outputs = channels,
                           .window = padded(1),
                           .batch = data.one_of({1, 2}),
                           .activation = data.one_of({Activation::None, Activation::Tanh}),
                           .addend = data.one_of({Addend::None, Addend::Full}),
                           .arrangement = arrangement};
  if (data.one_in(2)) recipe.gate = {data.one_of({Op::Silu, Op::Gelu}), data.one_of({0, 1})};
  if (data.one_in(2)) {
    recipe.window = padded(data.one_of({3, 3, 5}));
    recipe.groups = recipe.sources[0].channels *= recipe.gate ? 2 : 1;
    recipe.layer_norm = !recipe.gate || recipe.batch > 1;
  } else {
    recipe.hidden = data.one_of({0, 11, 32, 96});
    recipe.layer_norm = data.one_in(2);
  }
  return recipe;
}

TEST_P(Conformance, GatesNormsAndHiddenLayers) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    const Convolution conv = build(data, random_block_layer(data));
    if (accepts(conv)) check(data, conv, Agreement::Gemm);
  }
}

TEST_P(Conformance, DepthwiseFiltersOfEveryWidth) {
  for (int taps = 1; taps <= 13; ++taps) {
    Case data = start(taps);
    const ConvolutionRecipe recipe{.rows = 6,
                                   .columns = data.one_of({3, 13, 31}),
                                   .sources = {{.channels = 24}},
                                   .outputs = 24,
                                   .window = padded(data.one_of({1, 3})),
                                   .across = padded(taps),
                                   .groups = 24};
    check(data, build(data, recipe), Agreement::Gemm);
  }
}

TEST_P(Conformance, Float32KeepsItsRange) {
  if (GetParam().precision != Precision::Fp32) GTEST_SKIP() << "other precisions may overflow";
  unsigned seed = 0;
  for (const double magnitude : {1e-12, 1e-3, 6e4, 7e4, 1e12}) {
    Case data = start(++seed);
    Convolution conv = build(data, {40, 48, {{64}}, 64, padded(3)});
    conv.sources[0].view =
        data.input(conv.sources[0].view.shape, Arrangement::Dense, {-magnitude, magnitude});
    conv.filter = conv.filter.scaled(std::vector(conv.bias.size(), static_cast<float>(1 / magnitude)));
    check(data, conv, Agreement::Rounding);
  }
}

}  // namespace
}  // namespace impasto
