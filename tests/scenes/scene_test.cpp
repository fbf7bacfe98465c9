// Tests what all scenes share: determinism and the renderer.
#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(Scenes);

constexpr Size kFrame{120, 80};

std::vector<Scene> small_scenes(const Queue& queue, std::uint64_t seed) {
  return {Dendrite(queue, {.seed = seed, .attractors = 500}),
          Dendrite(queue, {.seed = seed, .attractors = 500, .shows_surface = true, .resolution = 40}),
          Crowd(queue, {.agents = 300, .seed = seed, .mode = CrowdOptions::Mode::Boids}),
          Voxels(queue, {.fills = true, .cells = {24, 24}, .scroll = {1, 0}, .seed = seed}),
          Points(queue, {.seed = seed}),
          Trails(queue, {.chains = 12, .seed = seed})};
}

struct Outcome {
  std::vector<Vector3> positions;
  std::vector<std::uint8_t> picture;

  bool operator==(const Outcome&) const = default;
};

Outcome outcome_of(Scene& scene) {
  scene.step(20);
  const Tensor picture = scene.queue().read(scene.render(scene.orbit(0.1, kFrame), kFrame).colour);
  return {scene.mesh().positions,
          {picture.values<std::uint8_t>().begin(), picture.values<std::uint8_t>().end()}};
}

TEST(Scene, ASeedGivesTheSameBitsOnAnyNumberOfThreadsAndAfterAReset) {
  std::vector<Scene> alone = small_scenes(Queue(Device("cpu", 1)), 7);
  std::vector<Scene> shared = small_scenes(Queue(Device("cpu", 5)), 7);
  std::vector<Scene> others = small_scenes(Queue(Device("cpu")), 8);
  for (std::size_t i = 0; i < alone.size(); ++i) {
    const Outcome outcome = outcome_of(alone[i]);
    EXPECT_TRUE(outcome_of(shared[i]) == outcome) << i;
    shared[i].reset();
    EXPECT_TRUE(outcome_of(shared[i]) == outcome) << i;
    EXPECT_FALSE(outcome_of(others[i]) == outcome) << i;
  }
}

TEST_P(Scenes, AgreeWithTheReferenceDevice) {
  std::vector<Scene> plain = small_scenes(Queue(Device("reference")), 1);
  for (int i = 0; Scene & scene : small_scenes(queue(), 1)) {
    const Outcome ours = outcome_of(scene);
    const Outcome expected = outcome_of(plain[i++]);
    EXPECT_LT(distance_between(ours.positions, expected.positions), 2e-3) << i;
    double difference = 0;
    for (std::size_t k = 0; k < ours.picture.size(); ++k)
      difference += std::abs(ours.picture[k] - expected.picture[k]);
    EXPECT_LT(difference / to_float(ours.picture.size()), 0.3) << i;
  }
}

/// Returns a unit cube that stands on the floor, centred on the y axis.
Voxels one_block(const Queue& queue) {
  Voxels voxels(queue, {.size = {1, 1, 1}, .cells = {1, 1}});
  voxels.set_depth(Texture::of(Tensor::floats({1, 1, 1}, {1}))).wait();
  voxels.set_colours(Texture::of(Tensor::floats({1, 1, 3}, {1, 0, 0}))).wait();
  return voxels;
}

template <class T>
T value_at(const Tensor& picture, int x, int y, int channel = 0) {
  return picture.values<T>()[(y * picture.shape()[1] + x) * picture.shape()[2] + channel];
}

TEST_P(Scenes, DepthMotionAndOutlinesAreThoseOfAPinholeCamera) {
  Voxels block = one_block(queue());
  // The focal length is 40 pixels, so the front is 20 wide.
  const auto from = [](float x, float y) { return Camera{{x, y, 2.5}, {x, y, 0}, 90}; };
  EXPECT_EQ(value_at<float>(queue().read(block.render(from(0.125F, 0.3F), kFrame).motion), 60, 40), 0);
  const Rendering rendering = block.render(from(0.025F, 0.5F), kFrame);
  const Tensor depth = queue().read(rendering.depth);
  for (int y = 30; y < 50; ++y) {
    for (int x = 49; x < 70; ++x) ASSERT_NEAR(value_at<float>(depth, x, y), 2, 1e-4) << x << " " << y;
  }
  EXPECT_EQ(value_at<float>(depth, 48, 35), INFINITY);
  EXPECT_NEAR(value_at<float>(depth, 10, 60), 0.5 * 40 / 20.25, 1e-4) << "the floor";
  const Tensor motion = queue().read(rendering.motion);
  EXPECT_NEAR(value_at<float>(motion, 60, 40, 0), 2, 1e-3);
  EXPECT_NEAR(value_at<float>(motion, 60, 40, 1), 4, 1e-3);
  EXPECT_NEAR(value_at<float>(motion, 10, 10, 0), 0, 1e-3) << "the sky";

  const Tensor colour = queue().read(rendering.colour);
  const auto green = [&](int x) {
    return to_linear(to_float(value_at<std::uint8_t>(colour, x, 35, 1)) / 255);
  };
  EXPECT_NEAR(green(49), (green(48) + green(50)) / 2, 0.02) << "half of it is covered";
  EXPECT_GT(green(48), green(50) + 0.2);
}

TEST_P(Scenes, TheSunLightsOneSideAndCastsAShadowOnTheOther) {
  const Rendering rendering = one_block(queue()).render({{0, 6, 0}, {0, 0, 0}, 40}, kFrame);
  const Tensor colour = queue().read(rendering.colour);
  EXPECT_LT(value_at<std::uint8_t>(colour, 76, 30) + 40, value_at<std::uint8_t>(colour, 44, 50));
}

TEST_P(Scenes, AMovingSurfaceHasItsOwnMotion) {
  Trails trails(queue(), {.chains = 1, .bones = 2});
  const Camera camera{{0, 0.2F, 2}, {0, 0.2F, 0}, 90};
  const auto motion_at = [&](float x) {
    trails.pose(Tensor::floats({1, 2, 10}, {x, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1}));
    return queue().read(trails.render(camera, kFrame).motion);
  };
  motion_at(-0.25F);
  const Tensor motion = motion_at(0);
  EXPECT_NEAR(value_at<float>(motion, 60, 40), 0.25 * 40 / (2 - 0.065), 0.05);
  EXPECT_NEAR(value_at<float>(motion, 60, 79), 0, 1e-3);
}

TEST_P(Scenes, AnEmptySceneAndACameraInsideOneAreDrawnAndNonsenseIsRefused) {
  Voxels empty(queue());
  empty.set_depth(Texture::of(Tensor(DataType::UInt8, {1, 1, 1}))).wait();
  EXPECT_GT(value_at<std::uint8_t>(queue().read(empty.render(empty.orbit(0, {1, 1}), {1, 1}).colour), 0, 0),
            100);
  Voxels block = one_block(queue());
  EXPECT_GT(value_at<float>(queue().read(block.render({{0, 0.5, 0}, {1, 0.5, 0}}, kFrame).depth), 60, 10), 1);
  EXPECT_THAT(refusal_of([&] { block.render({{1, 1, 1}, {1, 1, 1}}, kFrame); }), HasSubstr("eye and target"));
  EXPECT_THAT(refusal_of([&] { block.render({}, {0, 5}); }), HasSubstr("width"));
  EXPECT_THAT(refusal_of([&] { Dendrite(queue(), {.growth = NAN}); }), HasSubstr("growth"));
  EXPECT_THAT(refusal_of([&] { Crowd(queue(), {.agents = Index{1} << 40}); }), HasSubstr("agents"));
}

}  // namespace
}  // namespace impasto::scenes
