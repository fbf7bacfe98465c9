// Tests the building blocks of exact tiling, and queued tiled frames. The Python tests compare tiled and
// untiled results.
#include "helpers.h"
#include "property.h"
#include "runtime/tiles/box.h"

namespace impasto {
namespace {

using namespace tiles;

std::vector<std::int64_t> elements_of(const View& view) {
  std::vector<std::int64_t> elements{view.offset};
  for (int axis = 0; axis < view.rank(); ++axis) {
    std::vector<std::int64_t> longer;
    for (const std::int64_t start : elements) {
      for (std::int64_t i = 0; i < view.shape[axis]; ++i) longer.push_back(start + i * view.strides[axis]);
    }
    elements = std::move(longer);
  }
  return elements;
}

std::int64_t pick(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

View dense(const Shape& shape) { return {0, DataType::Float32, 0, shape, dense_strides(shape)}; }

RC_GTEST_PROP(StorageLayout, ARelocatedViewReadsTheSameElements, ()) {
  const View whole_view = dense({pick(1, 12), 6, pick(1, 9)});
  const StorageLayout layout(whole_view, whole_view.count());
  View view =
      dense(pick(0, 1) == 0 ? whole_view.shape : Shape{whole_view.shape[0] * 2, 3 * whole_view.shape[2]});
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t start = pick(0, view.shape[axis] - 1);
    const std::int64_t step = pick(1, 3) * (pick(0, 1) == 0 ? 1 : -1);
    view = sliced(view, axis, start,
                  pick(1, (step > 0 ? view.shape[axis] - 1 - start : start) / std::abs(step) + 1), step);
  }

  const Box piece = layout.bounds(view);
  const std::vector<std::int64_t> stored = elements_of(crop(dense(layout.shape()), piece));
  std::vector<std::int64_t> read = elements_of(layout.relocated(view, piece, 1));
  for (std::int64_t& element : read) element = stored.at(element);
  RC_ASSERT(read == elements_of(view));
}

TEST(Boxes, OppositeEdgesStayApart) { EXPECT_EQ(merged({{{0, 10}}, {{8, 20}}, {{990, 1000}}}).size(), 2); }

/// Returns a model that subtracts each channel's mean and flips the image vertically.
Model centre_and_flip() {
  ModelBuilder builder;
  const std::string x = builder.input("x", DataType::Float32, {1, 1, kAny, kAny});
  const auto row = [&](std::int64_t value) { return builder.constant(Tensor::integers({value})); };
  const std::string centred = builder.add("Sub", {x, builder.add("GlobalAveragePool", {x})});
  builder.output("y", builder.add("Slice", {centred, row(-1), row(INT64_MIN), row(2), row(-1)}));
  return builder.build();
}

TEST(Tiles, AQueuedFrameMayRunInPlace) {
  constexpr int kSide = 300;
  Tensor ramp = filled({1, 1, kSide, kSide}, 0);
  for (int i = 0; i < kSide * kSide; ++i) ramp.values<float>()[i] = static_cast<float>(i - i % kSide) / kSide;
  const Queue queue{Device()};
  Session session(centre_and_flip(), queue, {.precision = Precision::Fp32, .memory_limit = 100'000});
  const PlanInfo& plan = session.prepare({{"x", ramp}});
  EXPECT_GT(plan.tiles, 4);
  EXPECT_LE(plan.arena_bytes, 100'000);

  const DeviceTensor tensor = queue.upload(ramp);
  for (int flips = 0; flips < 3; ++flips) session.submit({{"x", tensor}}, {tensor});
  const Tensor result = queue.read(tensor);
  for (int i = 0; i < kSide * kSide; ++i)
    ASSERT_NEAR(result.values<float>()[i], 149.5F - ramp.values<float>()[i], 1e-3);
}

TEST(Tiles, ARefusedSizeLeavesTheSessionAsItWas) {
  ModelBuilder builder;
  builder.output("y", builder.add("Softmax", {builder.input("x", DataType::Float32, {kAny})}));
  Session session(builder.build(), Device("cpu", 1), {.precision = Precision::Fp32, .memory_limit = 1 << 20});
  EXPECT_EQ(
      refusal_of([&] { session.run({{"x", filled({1'000'000}, 1)}}); }),
      "this size needs 12 MB of working memory, since the model cannot run in tiles, and the limit is 1 MB");
  EXPECT_TRUE(is_filled(session.run({{"x", filled({4}, 1)}})[0], {4}, 0.25));
}

}  // namespace
}  // namespace impasto
