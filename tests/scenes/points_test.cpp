#include <ranges>

#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(PointScenes);

/// Returns a flat square cloud that is 16 across, so that its cells are 1 wide.
Mesh carpet(int side) {
  Mesh cloud;
  for (int z = 0; z < side; ++z) {
    for (int x = 0; x < side; ++x)
      cloud.positions.push_back(from_glm(Vec3(x, 0, z) * 16.0F / to_float(side - 1)));
  }
  return cloud;
}

TEST_P(PointScenes, CellsSwitchWithTheViewersDistance) {
  const Mesh cloud = carpet(200);
  Points points(queue(), {.cloud = cloud, .reach = 5, .wave_seconds = 0});
  EXPECT_TRUE(points.mesh().positions.empty());
  for (const Vec2 viewer : {Vec2(3, 4), Vec2(12, 9), Vec2(99, 0), Vec2(3, 4)}) {
    points.set_viewer({viewer.x, 1000, viewer.y});
    points.step();
    std::vector<Vector3> expected = cloud.positions;
    std::erase_if(expected, [&](const Vector3& point) {
      return glm::distance(glm::min(glm::floor(xz(to_glm(point))), 15.0F) + 0.5F, viewer) > 5;
    });
    std::vector<Vector3> shown = points.mesh().positions;
    std::ranges::sort(expected);
    std::ranges::sort(shown);
    EXPECT_EQ(shown, expected);
  }
}

TEST_P(PointScenes, ARingRaisesThePointsThatItPassesAndTheyFade) {
  Points points(queue(), {.cloud = carpet(100), .reach = 99, .rest = 0, .wave_seconds = 0});
  points.emit({.origin = {8, 0, 8}, .speed = 4, .width = 0.5});
  points.step(90);
  const Mesh shown = points.mesh();
  const auto [inner, outer] =
      std::ranges::minmax(shown.positions | std::views::transform([](const Vector3& point) {
                            return glm::distance(to_glm(point), Vec3(8, 0, 8));
                          }));
  EXPECT_NEAR(outer, 6 + 0.5, 0.05);
  EXPECT_NEAR(inner, 6 - 4 / 0.9, 0.3);
  points.step(200);
  EXPECT_TRUE(points.mesh().positions.empty());
}

TEST_P(PointScenes, APlaneScattersPointsWhichReturn) {
  Points points(queue(), {.cloud = carpet(60), .reach = 99, .wave_seconds = 0});
  points.step();
  const std::vector<Vector3> home = points.mesh().positions;
  points.emit({.direction = Vector3{3, 0, 0}, .speed = 8});
  points.step(60);
  const std::vector<Vector3> stirred = points.mesh().positions;
  EXPECT_GT(distance_between(stirred, home), 0.2);
  for (std::size_t i = 0; i < home.size(); ++i) ASSERT_TRUE(home[i][0] < 8.6F || stirred[i] == home[i]);
  points.step(240);
  EXPECT_LT(distance_between(points.mesh().positions, home), 1e-3);
}

TEST(Points, StrayAndUnmeasuredPointsAreDropped) {
  Mesh cloud = carpet(730);
  const std::size_t count = cloud.positions.size();
  cloud.positions.insert(cloud.positions.end(), 64, {5, 9, 5});
  cloud.positions.insert(cloud.positions.end(), 65, {9, 9, 5});
  cloud.positions.push_back({NAN, 0, 0});
  Points points(Queue(Device("cpu")), {.cloud = cloud, .reach = 99});
  points.step();
  EXPECT_EQ(points.mesh().positions.size(), count + 65);
}

}  // namespace
}  // namespace impasto::scenes
