#include "networks.h"

namespace impasto {
namespace {

/// Runs a frame in time slices, and returns the number of slices.
int run_in_slices(FrameSession& session, const Tensor& frame, const Tensor& result,
                  const std::function<bool()>& advance) {
  session.start(Texture::of(frame), Texture::of(result)).wait();
  EXPECT_EQ(session.progress(), 0);
  int slices = 1;
  for (double before = 0; !advance(); ++slices) {
    EXPECT_GT(session.progress(), std::exchange(before, session.progress()));
    EXPECT_LT(session.progress(), 1);
  }
  EXPECT_EQ(session.progress(), 1);
  session.finish().wait();
  return slices;
}

TEST(Slices, MatchTheUnslicedResultForEveryKindOfBudget) {
  const Tensor frame = noise_frame({1004, 760});
  for (const SessionOptions options : {SessionOptions{}, kExact, SessionOptions{.tile_side = 400}}) {
    FrameSession session(style_network(1), Device(), {}, options);
    const Tensor whole = session.run(frame);
    const auto steps = static_cast<int>(session.prepare(frame).network.steps.size());
    const auto slices_by = [&](const std::function<bool()>& advance) {
      session.run(noise_frame({1004, 760}, 1));  // This overwrites the arena with other values.
      const Tensor result(whole.type(), whole.shape());
      const int slices = run_in_slices(session, frame, result, advance);
      EXPECT_EQ(distance(result, whole), 0);
      return slices;
    };
    EXPECT_GT(slices_by([&] { return session.advance(0); }), steps) << "layers are split";
    slices_by([&] { return session.advance(1); });
    const int by_steps = slices_by([&] { return session.step(); });
    EXPECT_TRUE(options.tile_side > 0 || by_steps == steps);
    double progress = 0;
    EXPECT_LE(slices_by([&] { return session.advance_to(progress += 0.25); }), 4);
  }
}

TEST(Slices, TheFrameIsFreeOnceItIsStartedAndFinishDoesTheRest) {
  FrameSession session(style_network(1), Device());
  Tensor frame = noise_frame({64, 48});
  const Tensor whole = session.run(frame);
  const Tensor result(whole.type(), whole.shape());
  session.start(Texture::of(frame), Texture::of(result)).wait();
  std::ranges::fill(frame.bytes(), std::byte{0});
  session.step();
  session.finish().wait();
  EXPECT_EQ(distance(result, whole), 0);
}

TEST(Slices, AnotherFrameAbandonsThem) {
  FrameSession session(style_network(1), Device());
  const Tensor frame = noise_frame({64, 48});
  EXPECT_EQ(refusal_of([&] { session.advance(1); }), "no frame is under way; start one first");
  const Tensor result = session.run(frame);
  for (const Size other : {Size{64, 48}, Size{32, 32}}) {
    session.start(Texture::of(frame), Texture::of(result));
    EXPECT_EQ(refusal_of([&] { session.advance(-1); }), "a budget cannot be -1 ms");
    session.run(noise_frame(other));
    EXPECT_EQ(session.progress(), 1);
    EXPECT_EQ(refusal_of([&] { session.finish(); }), "no frame is under way; start one first");
  }
}

TEST(Slices, ReportAResultThatIsNotFinite) {
  FrameSession session(times(std::numeric_limits<float>::infinity()), Device(), {}, kExact);
  const Tensor frame = noise_frame({8, 8});
  session.start(Texture::of(frame), Texture::of(frame));
  EXPECT_THAT(refusal_of([&] { session.finish().wait(); }), testing::HasSubstr("NaN or infinity"));
}

}  // namespace
}  // namespace impasto
