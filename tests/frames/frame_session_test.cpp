// Tests a session across several frames. The Python tests in this folder cover single frames.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "frames/signature/size_rule.h"
#include "impasto/error.h"
#include "impasto/frames.h"
#include "runtime/internals.h"

namespace impasto {
namespace {

Tensor noise(Size size, std::int64_t channels = 3, unsigned seed = 1) {
  Tensor frame(DataType::UInt8, {size.height, size.width, channels});
  std::ranges::generate(frame.values<std::uint8_t>(), std::minstd_rand(seed));
  return frame;
}

bool same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

TEST(FrameSession, FollowsChangesOfSizeAndChannels) {
  FrameSession session(Model::load(UPSCALER), Device());
  const Tensor first = session.run(noise({16, 16}));
  EXPECT_EQ(session.run(noise({40, 24})).shape(), (Shape{48, 80, 3}));
  EXPECT_EQ(session.run(noise({40, 24}, 4)).shape(), (Shape{48, 80, 4}));
  EXPECT_TRUE(same(session.run(noise({16, 16})), first));
}

TEST(FrameSession, QueuedFramesDoNotDisturbEachOther) {
  FrameSession session(Model::load(UPSCALER), Device());
  std::vector<Tensor> frames;
  std::vector<Tensor> results;
  std::vector<Fence> fences;
  for (unsigned i = 1; i <= 6; ++i) {
    const Tensor& frame = frames.emplace_back(noise({i <= 4 ? 24 : 9, 16}, 3, i));
    const TensorInfo& result = session.prepare(frame).result;
    fences.push_back(session.enqueue(frame, results.emplace_back(result.type, result.shape)));
  }
  for (std::size_t i = 0; i < frames.size(); ++i) {
    fences[i].wait();
    EXPECT_TRUE(same(results[i], session.run(frames[i]))) << "frame " << i;
  }
}

TEST(FrameSession, RejectsInvalidTensorsAndStaysUsable) {
  FrameSession session(Model::load(UPSCALER), Device());
  const Tensor frame = noise({8, 8});
  const Tensor expected = session.run(frame);
  Tensor too_small = noise({8, 8});
  EXPECT_THROW(session.enqueue(frame, too_small), Error);
  EXPECT_THROW(session.run(frame.converted(DataType::Int32)), Error);
  EXPECT_THROW(session.run(noise({8, 8}, 5)), Error);
  EXPECT_THROW(session.run(noise({0, 8})), Error);
  EXPECT_TRUE(same(session.run(frame), expected));
}

TEST(FrameSession, OnlyTheFenceOfAFrameThatIsNotFiniteThrows) {
  const Shape any_size = {1, 3, TensorInfo::kAnySize, TensorInfo::kAnySize};
  const Graph graph{.inputs = {{"x", DataType::Float32, any_size}},
                    .outputs = {{"y", DataType::Float32, any_size}},
                    .nodes = {{.op = "Reciprocal", .inputs = {"x"}, .outputs = {"y"}, .opset = 17}}};
  FrameSession session(Internals::make_model(graph), Device());
  const Tensor black(DataType::UInt8, {4, 4, 3});
  Tensor white(DataType::UInt8, {4, 4, 3});
  std::ranges::fill(white.values<std::uint8_t>(), 255);

  Tensor lost = noise({4, 4});
  Tensor kept = noise({4, 4});
  const Fence bad = session.enqueue(black, lost);
  const Fence good = session.enqueue(white, kept);
  EXPECT_NO_THROW(good.wait());
  EXPECT_THROW(bad.wait(), Error);
  EXPECT_TRUE(same(kept, white));
}

/// A size probe for a graph that accepts the sides `remainder + k * multiple`.
struct Rule {
  std::int64_t multiple = 1;
  std::int64_t remainder = 0;
  std::int64_t margin = 0;
  std::int64_t scale = 1;

  std::optional<Size> operator()(Size size) const {
    for (const std::int64_t side : {size.width, size.height}) {
      if (side % multiple != remainder || side <= 2 * margin) return {};
    }
    return Size{(size.width - 2 * margin) * scale, (size.height - 2 * margin) * scale};
  }
};

TEST(SizeRule, IsFoundByProbingAndGivesMinimalPadding) {
  for (const Rule rule : {Rule{}, Rule{32}, Rule{16, 1}, Rule{14}, Rule{4, 0, 18, 2}, Rule{1, 0, 7, 3}}) {
    const std::int64_t known = 224 + rule.remainder;
    const SizeRule size_rule = find_size_rule(rule, {known, known});
    EXPECT_EQ(size_rule.multiple, rule.multiple);
    EXPECT_EQ(size_rule.margin, rule.margin);
    EXPECT_EQ(size_rule.scale_x, rule.scale);
    for (std::int64_t width = 1; width < 300; ++width) {
      const InputFit fit = fit_picture(rule, size_rule, {width, 37}, /*border=*/0);
      const std::int64_t spare = fit.size.width - width - 2 * rule.margin;
      ASSERT_TRUE(!fit.resized && rule(fit.size) && spare >= 0 && spare < rule.multiple) << "width " << width;
    }
  }
}

}  // namespace
}  // namespace impasto
