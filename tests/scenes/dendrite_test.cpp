#include "measures.h"
#include "scenes/growth_domain.h"
#include "scenes/skin.h"

namespace impasto::scenes {
namespace {

using Bounds = DendriteOptions::Bounds;

ON_EACH_DEVICE(Dendrites);

std::vector<Vector3> positions_of(const Dendrite::Growth& growth) {
  std::vector<Vector3> positions;
  for (const Dendrite::Node& node : growth.nodes) positions.push_back(node.position);
  return positions;
}

/// Computes one step by brute force, with the parameters of `Bounds::Cube`.
Dendrite::Growth grown(Dendrite::Growth growth) {
  std::vector<Dendrite::Node>& nodes = growth.nodes;
  const auto nearest = [&](const Vector3& point) {
    const auto away = [&](const Dendrite::Node& node) {
      return glm::distance(to_glm(node.position), to_glm(point));
    };
    const auto node = std::ranges::min_element(nodes, {}, away);
    return std::pair(node - nodes.begin(), away(*node) / growth.unit);
  };
  std::vector<Vec4> attractions(nodes.size(), Vec4(0));
  for (const Vector3& attractor : growth.attractors) {
    if (const auto [node, distance] = nearest(attractor); distance < 2.37F)
      attractions[node] += Vec4(safe_normalize(to_glm(attractor) - to_glm(nodes[node].position)), 1);
  }
  for (int i = 0; i < std::ssize(attractions); ++i) {
    nodes[i].ripeness = saturate(nodes[i].ripeness + kTimeStep * 22 * nodes[i].mass);
    if (attractions[i].w == 0 || nodes[i].ripeness < 1) continue;
    const Vec3 shoot =
        to_glm(nodes[i].position) + 0.65F * growth.unit * Vec3(attractions[i]) / attractions[i].w;
    const auto child = std::ranges::find(nodes.rbegin(), nodes.rend(), i, &Dendrite::Node::parent);
    const Vec3 last = to_glm((child == nodes.rend() ? nodes[i] : *child).position);
    if (glm::distance(shoot, last) > 0.05F * 0.65F * growth.unit) nodes.push_back({from_glm(shoot), i, 0});
  }
  std::erase_if(growth.attractors,
                [&](const Vector3& attractor) { return nearest(attractor).second < 0.49F; });
  return growth;
}

TEST_P(Dendrites, EachStepIsThatOfBruteForce) {
  Dendrite dendrite(queue(), {.bounds = Bounds::Cube, .seed = 5, .attractors = 343, .nodes = 4000});
  for (int step = 0; step < 80; ++step) {
    const Dendrite::Growth expected = grown(dendrite.growth());
    dendrite.step();
    const Dendrite::Growth growth = dendrite.growth();
    ASSERT_LT(distance_between(positions_of(growth), positions_of(expected)), 1e-6) << step;
    ASSERT_TRUE(std::ranges::equal(growth.nodes, expected.nodes, {}, &Dendrite::Node::parent,
                                   &Dendrite::Node::parent));
    ASSERT_EQ(growth.attractors, expected.attractors) << step;
  }
  EXPECT_LT(dendrite.growth().attractors.size(), 100);
}

TEST_P(Dendrites, ASeedGrowsTheSameBitsOnEveryDevice) {
  for (const Bounds bounds : {Bounds::Cube, Bounds::Sphere, Bounds::Tree}) {
    Dendrite one(queue(), {.bounds = bounds, .attractors = 3000});
    Dendrite other(Queue(Device("cpu", 1)), {.bounds = bounds, .attractors = 3000});
    one.step(150);
    other.step(150);
    EXPECT_GT(one.growth().nodes.size(), 1000);
    EXPECT_EQ(positions_of(one.growth()), positions_of(other.growth()));
  }
}

TEST_P(Dendrites, AFullPoolStopsTheGrowthAndTheLastNodesRipen) {
  for (const int nodes : {1, 3, 50}) {
    Dendrite dendrite(queue(), {.bounds = Bounds::Cube, .attractors = 1000, .nodes = nodes});
    dendrite.step(100);
    const Dendrite::Growth growth = dendrite.growth();
    EXPECT_TRUE(growth.is_full);
    EXPECT_EQ(growth.nodes.size(), nodes);
    EXPECT_EQ(growth.nodes.back().ripeness, 1);
    EXPECT_TRUE(is_closed(dendrite.mesh()));
    EXPECT_GT(measure(dendrite.mesh()).volume, 0);
  }
}

TEST_P(Dendrites, TheVolumeFallsOffWithTheDistanceToTheNearestBranch) {
  constexpr int kSide = 24;
  constexpr float kThickness = 2;
  const DendriteOptions options{
      .bounds = Bounds::Cube, .attractors = 64, .shows_surface = true, .resolution = kSide};
  Dendrite dendrite(queue(), options);
  dendrite.step(14);
  Box bounds;
  for (const Vec3& attractor : make_growth_domain(options).attractors) bounds.include(attractor);
  const Dendrite::Growth growth = dendrite.growth();
  const float voxel = bounds.padded(growth.unit).longest() / (kSide - 1 - kThickness);
  const Tensor expected = volume_of(Int3(kSide), [&](const Vec3& place) {
    const Vec3 point = bounds.centre() + voxel * (place - (kSide - 1) / 2.0F);
    float min_distance = INFINITY;
    for (const Dendrite::Node& node : growth.nodes) {
      const Vec3 from = to_glm(node.parent < 0 ? node.position : growth.nodes[node.parent].position);
      for (int i = 0; i <= 50; ++i)
        min_distance = std::min(
            min_distance,
            glm::distance(point, glm::mix(from, to_glm(node.position), node.ripeness * to_float(i) / 50)));
    }
    return 1 - saturate(min_distance / voxel / kThickness);
  });
  const Tensor volume = queue().read(dendrite.volume());
  for (Index i = 0; i < volume.count(); ++i)
    ASSERT_NEAR(volume.values<float>()[i], expected.values<float>()[i], 0.02);
  EXPECT_GT(growth.nodes.size(), 8);
  EXPECT_TRUE(is_closed(dendrite.mesh()));
  EXPECT_GT(measure(dendrite.mesh()).volume, 0);
}

TEST(MeshInterior, TakesTheInsideOfAMeshThoughItIsTurnedOverDoubledOrPierced) {
  const Mesh ball = ball_mesh(12);
  Mesh turned = ball;
  for (auto& corners : turned.triangles) std::swap(corners[0], corners[1]);
  Mesh doubled = ball;
  doubled.triangles.insert(doubled.triangles.end(), ball.triangles.begin(), ball.triangles.end());
  Mesh pierced = ball;
  pierced.triangles.resize(ball.triangles.size() - 40);
  for (const Mesh& mesh : {ball, turned, doubled, pierced}) {
    const auto [points, spacing] = sample_interior(mesh, 5000);
    EXPECT_NEAR(to_float(points.size()), 5000, 100);
    EXPECT_NEAR(to_float(points.size()) * spacing * spacing * spacing / measure(ball).volume, 1, 0.02);
    for (const Vec3& point : points) ASSERT_LT(glm::length(point - 15.5F), 12);
  }
  const Mesh flat{.positions = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}}, .triangles = {{0, 1, 2}}};
  EXPECT_THAT(refusal_of([&] { sample_interior(flat, 100); }), HasSubstr("encloses no volume"));
}

TEST_P(Dendrites, NodesFollowTheirBonesAndTheRestPoseChangesNothing) {
  // The ball's right half rises by 40 in a second, and comes back in the next.
  Mesh character = ball_mesh(12);
  Skin skin{
      .nodes = {{}, {.parent = 0, .transform = {{15, 3, 0}, {0.6F, 0, 0, 0.8F}, Vec3(2)}}},
      .order = {0, 1},
      .tracks = {{.node = 1, .times = {0, 1, 2}, .values = {{15, 3, 0, 0}, {15, 43, 0, 0}, {15, 3, 0, 0}}}},
      .seconds = 2};
  for (const Vector3& position : character.positions)
    skin.vertex_bones.push_back(position[0] > 15.5F ? 1 : 0);
  Dendrite still(queue(), {.mesh = character, .attractors = 1500});
  character.skin = std::make_shared<Skin>(skin);
  Dendrite moving(queue(), {.mesh = character, .attractors = 1500});
  still.step(120);
  moving.step(120);
  const std::vector<Vector3> rest = still.mesh().positions;
  EXPECT_LT(distance_between(moving.mesh().positions, rest), 1e-3);

  moving.step(60);
  const std::vector<Vector3> posed = moving.mesh().positions;
  ASSERT_EQ(posed.size(), rest.size());
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (std::abs(rest[i][0] - 15.5F) < 9) continue;
    ASSERT_NEAR(posed[i][1] - rest[i][1], rest[i][0] > 15.5F ? 40 : 0, 1e-2);
  }
}

TEST(Skin, TracksFollowTheirCurves) {
  using Track = Skin::Track;
  Track track{.times = {1, 3}, .values = {Vec4(2), Vec4(6)}};
  EXPECT_EQ((std::array{track.at(0).x, track.at(1.5F).x, track.at(9).x}), (std::array{2.0F, 3.0F, 6.0F}));
  track.interpolation = Track::Interpolation::Step;
  EXPECT_EQ(track.at(2.9F).x, 2);
  const Track cube{.interpolation = Track::Interpolation::Cubic,
                   .times = {1, 3},
                   .values = {Vec4(0), Vec4(1), Vec4(3), Vec4(27), Vec4(27), Vec4(0)}};
  EXPECT_FLOAT_EQ(cube.at(2.5F).x, 2.5F * 2.5F * 2.5F);
  const Track turn{
      .path = Track::Path::Rotation, .times = {0, 3}, .values = {{0, 0, 0, 1}, {-0.70711F, 0, 0, -0.70711F}}};
  EXPECT_NEAR(std::abs(turn.at(1).x), std::sin(kTwoPi / 24), 1e-4) << "the short way round";
}

}  // namespace
}  // namespace impasto::scenes
