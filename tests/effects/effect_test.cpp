#include "backends/builtins/noise.h"
#include "networks.h"

namespace impasto {
namespace {

constexpr PixelFormat kFloats{Layout::Rgb, DataType::Float32};

Tensor grey(int value) { return filled({8, 8, 3}, static_cast<float>(value)).converted(DataType::UInt8); }
int first_value(const Tensor& frame) { return frame.values<std::uint8_t>()[0]; }

TEST(Edges, AreTheRobertsCrossToTheRightAndUpWhicheverWayRowsAreStored) {
  for (const bool bottom_up : {false, true}) {
    Canvas frame({}, {5, 5});
    Canvas result({}, {5, 5});
    frame.texture.bottom_up = bottom_up;
    frame.set(2, 2, {0, 153, 0});
    Effect effect(times(1), Queue(Device()),
                  {.edges = true, .settings = {.edge_threshold = 0.59, .edge_intensity = 0.4}});
    effect.run(frame, result);
    for (int y = 0; y < 5; ++y) {
      for (int x = 0; x < 5; ++x)
        EXPECT_EQ(result.at(x, y)[0], (x == 1 || x == 2) && (y == 2 || y == 3) ? 153 : 255);
    }
    effect.set({.edge_threshold = 0.61});
    effect.run(frame, result);
    EXPECT_EQ(result.at(2, 2)[0], 255);
    effect.set({.edge_threshold = 0.5, .edge_intensity = 0.5, .edge_opacity = 0.5});
    effect.run(frame, result);
    EXPECT_NEAR(result.at(2, 2)[0], 255 * 0.5 * 0.75, 1);
  }
}

TEST(Edges, SampleTheCentresOfCellsAndKeepAlpha) {
  Canvas frame({.layout = Layout::Rgba}, {9, 9});
  frame.fill({0, 0, 0, 77}).set(3, 3, {255, 255, 255, 77});
  const Canvas result({.layout = Layout::Rgba}, {9, 9});
  Effect effect(times(1), Queue(Device()),
                {.edges = true, .seen_size = Size{3, 3}, .settings = {.edge_intensity = 1}});
  effect.run(frame, result);
  EXPECT_THAT(result.at(4, 4), near({255, 255, 255, 77}));
  frame.set(4, 4, {255, 255, 255, 77});
  effect.run(frame, result);
  EXPECT_THAT(result.at(4, 4), near({0, 0, 0, 77}));
}

TEST(Edges, TheCompositeIsTheSameInEveryFormat) {
  const Tensor frame = noise_frame({90, 70});
  Effect effect(
      style_network(1), Queue(Device()),
      {.edges = true, .seen_size = Size{32, 24}, .settings = {.edge_threshold = 0.7, .edge_opacity = 0.8}});
  const Canvas plain({}, {90, 70});
  Canvas flipped({.layout = Layout::Bgra}, {90, 70});
  flipped.texture.bottom_up = true;
  effect.run(Texture::of(frame), plain);
  effect.run(Texture::of(frame), flipped);
  for (int y = 0; y < 70; ++y) {
    for (int x = 0; x < 90; ++x) {
      const std::vector<double> rgb = plain.at(x, y);
      ASSERT_THAT(flipped.at(x, 69 - y), near({rgb[2], rgb[1], rgb[0], 255}, 1));
    }
  }
}

TEST(Edges, TheCompositeIsFusedWhereTheBackEndSupportsIt) {
  const Tensor frame = noise_frame({300, 21});
  const Canvas fused({.layout = Layout::Rgba}, {300, 21});
  const Canvas unfused({.layout = Layout::Rgba}, {300, 21});
  const EffectOptions options{
      .edges = true, .seen_size = Size{16, 12}, .settings = {.edge_threshold = 0.7, .edge_opacity = 0.8}};
  Effect(style_network(1), Queue(Device("cpu")), options, {}, {.fuse = false})
      .run(Texture::of(frame), unfused);
  for (const Device& device : {Device("reference"), Device()}) {
    for (const Precision precision : {Precision::Fp32, Precision::Auto}) {
      Effect effect(style_network(1), Queue(device), options, {}, {.precision = precision});
      effect.run(Texture::of(frame), fused);
      const std::string last = effect.prepare(Texture::of(frame), fused).network.steps.back().what;
      EXPECT_EQ(last.starts_with("resample and shade"), device.name() != "cpu") << last;
      for (int pixel = 0; pixel < 300 * 21; ++pixel)
        ASSERT_THAT(fused.at(pixel % 300, pixel / 300), near(unfused.at(pixel % 300, pixel / 300), 1));
    }
  }
}

TEST(Feedback, TheOutputBecomesTheInputUntilAReset) {
  Effect effect(times(0.5F), Queue(Device()), {.feedback = true});
  EXPECT_TRUE(effect.has_state());
  for (const int value : {120, 60, 30}) EXPECT_EQ(first_value(effect.run(grey(240))), value);
  effect.set({.feedback_rate = 0.5});
  EXPECT_EQ(first_value(effect.run(grey(240))), 39) << "halfway from 30 to grey, halved";
  effect.set({.frame_share = 1});
  EXPECT_EQ(first_value(effect.run(grey(200))), 100);
  effect.set({});
  effect.reset();
  EXPECT_EQ(first_value(effect.run(grey(80))), 40);
}

TEST(Feedback, AddsAnimatedNoiseAndClampsADivergingLoop) {
  Canvas frame(kFloats, {16, 8});
  frame.fill({1, 1, 1});
  const Canvas result(kFloats, {16, 8});
  Effect effect(times(1), Queue(Device()), {.feedback = true});
  effect.run(frame, result);
  for (const float seconds : {0.0F, 1.5F}) {
    effect.set({.feedback_rate = 0, .noise = {0.5, 0.25, 0}, .seconds = seconds});
    effect.run(frame, result);
    const auto layer = [&](float frequency, float speed) {
      return builtins::simplex(frequency * 5.5F / 16, frequency * 2.5F / 8, speed * seconds);
    };
    EXPECT_NEAR(2 * result.at(5, 2)[1] - 1, 0.5 * layer(0.72F, 5.3F) + 0.25 * layer(33.3F, 3.4F), 1e-3);
  }
  effect.reset();
  effect.set({.feedback_rate = 2});
  for (int index = 0; index < 20; ++index) effect.run(frame, result);
  EXPECT_NEAR(2 * result.at(0, 0)[0] - 1, 100, 1e-3);
}

TEST(Simplex, IsSmoothAndFillsItsRange) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> place(-20, 20);
  float largest = 0;
  double sum = 0;
  constexpr int kSamples = 50'000;
  for (int i = 0; i < kSamples; ++i) {
    const std::array at{place(random), place(random), place(random)};
    const float value = builtins::simplex(at[0], at[1], at[2]);
    ASSERT_NEAR(builtins::simplex(at[0] + 0.01F, at[1], at[2] - 0.01F), value, 0.12);
    largest = std::max(largest, std::abs(value));
    sum += value;
  }
  EXPECT_THAT(largest, testing::AllOf(testing::Gt(0.9), testing::Le(1)));
  EXPECT_NEAR(sum / kSamples, 0, 0.02);
}

TEST(Smoothing, ReducesFlickerAndFollowsASceneCut) {
  Effect effect(times(20), Queue(Device()), {.smooths = true, .settings = {.smoothing = 0.8}});
  EXPECT_EQ(first_value(effect.run(grey(5))), 100);
  EXPECT_NEAR(first_value(effect.run(grey(6))), 104, 1);
  Effect plain(times(1), Queue(Device()), {.smooths = true});
  plain.run(grey(30));
  EXPECT_EQ(first_value(plain.run(grey(200))), 200);
}

TEST(Launch, KeepsStateLikeAnyFrame) {
  const Queue queue{Device()};
  Effect effect(times(0.5F), queue, {.feedback = true});
  const Tensor frame = grey(240);
  const Tensor result = grey(0);
  const auto launched = [&] {
    effect.launch(Texture::of(frame), Texture::of(result));
    queue.fence().wait();
    return first_value(result);
  };
  for (const int value : {120, 60, 30}) EXPECT_EQ(launched(), value);
  EXPECT_EQ(first_value(effect.run(frame)), 15);
  effect.reset();
  EXPECT_EQ(launched(), 120);
}

}  // namespace
}  // namespace impasto
