#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(TrailScenes);

Tensor at_rest(int chains, int bones) {
  Tensor moves(DataType::Float32, {chains, bones, 10});
  for (int i = 0; float& number : moves.values<float>()) number = i++ % 10 >= 6 ? 1 : 0;
  return moves;
}

TEST_P(TrailScenes, TheBindPoseLeavesTheMeshStraightAndAMoveCarriesAllBonesAfterIt) {
  Trails trails(queue(), {.chains = 1, .bones = 4});
  Tensor moves = at_rest(1, 4);
  trails.pose(moves);
  EXPECT_EQ(trails.joints(), (std::vector<Vector3>{{0, 0, 0}, {0, 1, 0}, {0, 2, 0}, {0, 3, 0}}));
  const Mesh rest = trails.mesh();
  EXPECT_TRUE(is_closed(rest));
  EXPECT_GT(measure(rest).volume, 0);
  for (const auto& [x, y, z] : rest.positions) {
    if (y < 0) continue;
    ASSERT_NEAR(std::hypot(x, z), 0.085 * (1 - y / 3), 1e-6);
  }

  // The root moves, makes a quarter turn about z, and doubles.
  std::ranges::copy(std::array{5.0F, 6.0F, 7.0F, 0.0F, 0.0F, 1.0F, 1.0F, 2.0F, 2.0F, 2.0F},
                    moves.values<float>().begin());
  trails.pose(moves);
  Mesh expected = rest;
  for (Vector3& p : expected.positions) p = {5 - 2 * p[1], 6 + 2 * p[0], 7 + 2 * p[2]};
  for (Vector3& n : expected.normals) n = {-n[1], n[0], n[2]};
  EXPECT_LT(distance_between(trails.mesh().positions, expected.positions), 1e-5);
  EXPECT_LT(distance_between(trails.mesh().normals, expected.normals), 1e-5);

  moves = at_rest(1, 4);
  moves.values<float>()[2 * 10 + 5] = 1;
  trails.pose(queue().upload(moves));
  EXPECT_LT(distance_between(trails.joints(), {{0, 0, 0}, {0, 1, 0}, {-1, 1, 0}, {-2, 1, 0}}), 1e-5);
  EXPECT_THAT(refusal_of([&] { trails.pose(at_rest(2, 4)); }), HasSubstr("shape"));
}

TEST_P(TrailScenes, JointsFollowAHeadOfLimitedSpeed) {
  Trails trails(queue(), {.chains = 20});
  trails.step(300);
  std::vector<Vector3> expected = trails.joints();
  trails.step();
  const std::vector<Vector3> joints = trails.joints();
  for (std::size_t i = 0; i < joints.size(); ++i) {
    if (i % 8 == 0) {
      EXPECT_LT(glm::distance(to_glm(joints[i]), to_glm(expected[i])), 1.001 * kTimeStep);
      expected[i] = joints[i];
      continue;
    }
    const Vec3 gap = to_glm(expected[i - 1]) - to_glm(expected[i]);
    const float share =
        glm::smoothstep(0.0F, 0.5F, glm::length(gap)) * 3 * kTimeStep * (1 - 0.9F * to_float(i % 8) / 8);
    expected[i] = from_glm(to_glm(expected[i]) + share * gap);
  }
  EXPECT_LT(distance_between(joints, expected), 1e-4);
}

}  // namespace
}  // namespace impasto::scenes
