// Tests activations and weights that overflow float16.
#include "runtime/helpers.h"

namespace impasto {
namespace {

using testing::HasSubstr;

constexpr SessionOptions kFp16 = {.precision = Precision::Fp16};

/// Returns a model whose third layer reads a million times the input.
Model up_and_down() { return multiplier({1024, 1024, 1.0F / 1024, 1.0F / 1024}); }

TEST(Overflow, MakesABlockingCallRunAgainInFp32) {
  Session session(up_and_down(), Device(), kFp16);
  EXPECT_TRUE(is_filled(session.run(square(24, 1.0F / 64))[0], {1, 4, 24, 24}, 1.0F / 64));
  EXPECT_EQ(session.prepare(square(24, 0)).precision, Precision::Fp16);

  EXPECT_TRUE(is_filled(session.run(square(24, 0.5))[0], {1, 4, 24, 24}, 0.5));
  EXPECT_EQ(session.prepare(square(24, 0)).precision, Precision::Fp32);
  EXPECT_THAT(session.prepare(square(24, 0)).notes, testing::ElementsAre(HasSubstr("overflowed in fp16")));
}

/// Returns a model of sixty layers, of which those in the inclusive `ranges` read a million times the input.
Model with_peaks(std::initializer_list<std::pair<int, int>> ranges) {
  std::vector<float> factors(60, 1);
  for (const auto& [first, last] : ranges) {
    factors[first - 2] = factors[first - 1] = 1024;
    factors[last] = factors[last + 1] = 1.0F / 1024;
  }
  return multiplier(factors);
}

TEST(Overflow, PromotesOnlyNearbyLayersToFp32) {
  for (const int tile_side : {0, 8}) {
    Session session(with_peaks({{5, 5}, {30, 36}}), Device(),
                    {.precision = Precision::Fp16, .tile_side = tile_side});
    EXPECT_TRUE(is_filled(session.run(square(24, 0.5))[0], {1, 4, 24, 24}, 0.5));
    const PlanInfo& plan = session.prepare(square(24, 0));
    EXPECT_EQ(plan.precision, Precision::Fp16);
    EXPECT_THAT(plan.notes, testing::Contains(HasSubstr("some of its layers run in fp32")));

    Tensor result = filled({1, 4, 24, 24}, 0);
    session.enqueue(square(24, 0.25), {&result, 1}).wait();
    EXPECT_TRUE(is_filled(result, result.shape(), 0.25));
  }
}

TEST(Overflow, InMostLayersPromotesTheWholeModel) {
  Session session(with_peaks({{2, 55}}), Device(), kFp16);
  EXPECT_TRUE(is_filled(session.run(square(24, 0.5))[0], {1, 4, 24, 24}, 0.5));
  EXPECT_EQ(session.prepare(square(24, 0)).precision, Precision::Fp32);
}

TEST(Overflow, IsReportedByTheFenceOfItsOwnFrameAlone) {
  const Queue queue{Device()};
  Session session(up_and_down(), queue, kFp16);
  const auto submit = [&](float value) { return session.submit({{"x", square(24, value)["x"]}})[0]; };
  const DeviceTensor before = submit(1.0F / 64);
  const DeviceTensor overflowed = submit(0.5);
  const DeviceTensor after = submit(1.0F / 32);
  const DeviceTensor derived = Operations(queue).run("Tanh", {overflowed});

  EXPECT_THAT(refusal_of([&] { overflowed.writer().wait(); }), HasSubstr("overflowed in fp16"));
  EXPECT_THAT(refusal_of([&] { queue.read(derived); }), HasSubstr("overflowed in fp16"));
  EXPECT_TRUE(is_filled(queue.read(before), {1, 4, 24, 24}, 1.0F / 64));
  EXPECT_TRUE(is_filled(queue.read(after), {1, 4, 24, 24}, 1.0F / 32));

  Tensor result = filled({1, 4, 24, 24}, 0);
  EXPECT_THROW(session.enqueue(square(24, 0.5), {&result, 1}).wait(), Error);
}

TEST(Overflow, OfAWeightIsDetectedWhenPlanning) {
  for (const Precision precision : {Precision::Mixed, Precision::Fp16}) {
    Session session(multiplier({1 << 20, 1.0F / 1024}), Device(), {.precision = precision});
    Tensor result = filled({1, 4, 1, 1}, 0);
    session.enqueue(square(1, 1.0F / 1024), {&result, 1}).wait();
    EXPECT_TRUE(is_filled(result, result.shape(), 1));
  }
}

}  // namespace
}  // namespace impasto
