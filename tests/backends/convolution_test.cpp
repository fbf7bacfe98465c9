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
