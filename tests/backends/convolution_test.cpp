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
    if (is_unfused(recipe) || accepts(conv)) check(data, conv, Agreement::Products);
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
    check(data, conv, Agreement::Products);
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
    check(data, conv, Agreement::Products);
  }
  EXPECT_GT(accepted, kCases / 4) << "too few fusions are accepted for this test to mean much";
}

}  // namespace
}  // namespace impasto
