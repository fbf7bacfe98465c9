// Tests sequences of textures that run through one session.
#include <limits>

#include "canvas.h"

namespace impasto {
namespace {

constexpr PixelFormat kFloats{Layout::Rgb, DataType::Float32};

bool has_note(const FramePlan& plan, std::string_view text) {
  return std::ranges::any_of(plan.notes,
                             [&](const Note& note) { return note.text.find(text) != std::string::npos; });
}

TEST(LiveFrames, ALinearTextureIsConvertedForAnSrgbModel) {
  constexpr PixelFormat kLinear{.layout = Layout::Rgba, .type = DataType::Float32, .linear = true};
  Canvas frame(kLinear, {5, 4});
  frame.fill({0.2159, 0.2159, 0.2159, 1}).set(0, 0, {7, 0, 0, 1});
  FrameSession session(times(1), Device());
  const Canvas seen(kFloats, {5, 4});
  session.run(frame, seen);
  EXPECT_THAT(seen.at(4, 3), near({0.502, 0.502, 0.502}));
  const Canvas result(kLinear, {5, 4});
  session.run(frame, result);
  EXPECT_THAT(result.at(4, 3), near(frame.at(4, 3), 1e-5));
  EXPECT_THAT(result.at(0, 0), near({7, 0, 0, 1}));
}

TEST(LiveFrames, TheResultHasAnyFormatAndSize) {
  Canvas frame(PixelFormat::nv12(), {6, 4});
  frame.fill({63}).fill({102, 240}, 1);
  const Canvas result({.layout = Layout::Bgra}, {9, 5});
  FrameSession session(times(0.4F), Device());
  session.enqueue(frame, result).wait();
  EXPECT_THAT(result.at(8, 4), near({0, 0, 102, 255}, 1));
  EXPECT_EQ(session.result_for(frame).format, PixelFormat::nv12());
}

TEST(LiveFrames, PitchedTexturesRunInTilesAndInPlace) {
  Canvas frame({Layout::Rgb}, {90, 70});
  frame.fill({10, 20, 30}).set(89, 69, {1, 2, 3});
  FrameSession(times(2), Device(), {}, {.tile_side = 32}).run(frame, frame);
  EXPECT_THAT(frame.at(40, 40), near({20, 40, 60}));
  EXPECT_THAT(frame.at(89, 69), near({2, 4, 6}));
}

/// Returns a recurrent model that outputs its state plus the frame. With `normalises`, the frame first passes
/// through an instance norm.
Model accumulator(bool normalises) {
  ModelBuilder builder;
  std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
  const std::string state = builder.input("state", DataType::Float32, {1, 1, 1, 1});
  if (normalises) {
    x = builder.add("Conv", {x, builder.constant(filled({3, 3, 1, 1}, 0.3F))});
    x = builder.add("InstanceNormalization",
                    {x, builder.constant(filled({3}, 0.1F)), builder.constant(filled({3}, 0.25F))});
  }
  const std::string sum = builder.add("Add", {x, state});
  builder.output("y", sum);
  builder.output("new_state", sum);
  return builder.build();
}

TEST(LiveFrames, StateStartsAgainAfterAResetOrANewSizeAndIsNotShared) {
  const Model model = accumulator(false);
  const Device device;
  FrameSession session(model, device);
  FrameSession other(model, device);
  const auto next = [](FrameSession& stream, std::int64_t side = 4) {
    Canvas frame(kFloats, {side, side});
    const Canvas result(kFloats, {side, side});
    stream.enqueue(frame.fill({1, 1, 1}), result).wait();
    return std::lround(result.at(1, 1)[0]);
  };
  EXPECT_THAT((std::array{next(session), next(session), next(other), next(session)}),
              testing::ElementsAre(1, 2, 1, 3));
  session.reset();
  EXPECT_THAT((std::array{next(session), next(session), next(session, 6), next(session, 6)}),
              testing::ElementsAre(1, 2, 1, 2));
}

TEST(LiveFrames, AnInfinitePixelDoesNoLastingHarm) {
  for (const bool is_queued : {false, true}) {
    FrameSession session(accumulator(true), Device());
    Canvas frame(kFloats, {8, 8});
    const Canvas result(kFloats, {8, 8});
    const auto run = [&] { is_queued ? session.enqueue(frame, result).wait() : session.run(frame, result); };
    frame.fill({0.5, 0.5, 0.5});
    run();
    EXPECT_FALSE(has_note(session.prepare(frame, result), "NaN"));
    frame.set(1, 1, {std::numeric_limits<double>::infinity(), 0, 0});
    frame.set(2, 2, {0, std::numeric_limits<double>::quiet_NaN(), 0});
    run();
    EXPECT_TRUE(has_note(session.prepare(frame, result), "NaN or infinity"));
    frame.fill({0.5, 0.5, 0.5});
    run();
    EXPECT_THAT(result.at(7, 7), near({0.75, 0.75, 0.75}, 0.05));
    EXPECT_TRUE(std::isfinite(result.at(1, 1)[0]) && std::isfinite(result.at(2, 2)[1]));
  }
}

}  // namespace
}  // namespace impasto
