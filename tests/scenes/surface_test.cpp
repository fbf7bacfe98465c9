#include <numbers>

#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(Surfaces);

TEST_P(Surfaces, ASphereHasItsAreaVolumeAndNormals) {
  constexpr double kRadius = 20;
  const Vec3 centre(33.3F, 24.1F, 22.7F);
  const Tensor volume = volume_of(
      {70, 50, 46}, [&](const Vec3& place) { return to_float(kRadius) - glm::distance(place, centre); });
  const Mesh mesh = marching_cubes(queue(), queue().upload(volume), 0);
  EXPECT_TRUE(is_closed(mesh));
  EXPECT_EQ(2 * mesh.positions.size(), mesh.triangles.size() + 4) << "Euler's formula";
  EXPECT_NEAR(measure(mesh).area / (4 * std::numbers::pi * kRadius * kRadius), 1, 2e-3);
  EXPECT_NEAR(measure(mesh).volume / (4 * std::numbers::pi * kRadius * kRadius * kRadius / 3), 1, 2e-3);
  std::vector<Vector3> outward;
  for (const Vector3& position : mesh.positions)
    outward.push_back(from_glm(safe_normalize(to_glm(position) - centre)));
  EXPECT_LT(distance_between(mesh.normals, outward), 0.01);
}

TEST_P(Surfaces, NoiseOfEverySizeGivesAClosedSurfaceWithAVertexOnEachCrossedEdge) {
  Rng rng(3);
  for (const int width : {1, 2, 30, 31, 32, 33, 63, 64, 65}) {
    const Int3 size(width, 1 + rng.uniform_index(14), 1 + rng.uniform_index(14));
    const Tensor volume = volume_of(size, [&](const Vec3&) {
      return std::array{-1.0F, 0.0F, 0.3F, 2.0F, 0.1F, -0.5F, NAN, INFINITY}[rng.uniform_index(8)];
    });
    const auto is_inside = [&](const Int3& at) {
      return glm::clamp(at, Int3(0), size - 1) == at &&
             volume.values<float>()[Lattice{size}.index_of(at)] > 0;
    };
    std::size_t crossed = 0;
    for (Index i = 0; i < Lattice{size + 1}.count(); ++i) {
      const Int3 at = Lattice{size + 1}.cell_at(i) - 1;
      for (const Int3 step : {Int3(1, 0, 0), Int3(0, 1, 0), Int3(0, 0, 1)})
        crossed += int{is_inside(at) != is_inside(at + step)};
    }
    const Mesh mesh = marching_cubes(queue(), volume, 0);
    EXPECT_EQ(mesh.positions.size(), crossed) << width;
    EXPECT_TRUE(is_closed(mesh)) << width;
    EXPECT_GT(measure(mesh).volume, 0) << width;
    for (const Vector3& normal : mesh.normals) ASSERT_NEAR(glm::length(to_glm(normal)), 1, 1e-4);
  }
}

TEST_P(Surfaces, EmptyAndFullVolumes) {
  const Tensor zeros(DataType::Float32, {4, 5, 6});
  EXPECT_TRUE(marching_cubes(queue(), zeros, 0).positions.empty());
  EXPECT_TRUE(marching_cubes(queue(), Tensor(DataType::Float32, {0, 5, 6}), 0).positions.empty());
  const Mesh full = marching_cubes(queue(), zeros, -1);
  EXPECT_TRUE(is_closed(full));
  EXPECT_EQ(bounds_of(full.positions).low, Vec3(-0.5F));
  EXPECT_EQ(bounds_of(full.positions).high, Vec3(5.5F, 4.5F, 3.5F));
  EXPECT_THAT(refusal_of([&] { marching_cubes(queue(), Tensor(DataType::UInt8, {2, 2, 2}), 0); }),
              HasSubstr("float32"));
  EXPECT_THAT(refusal_of([&] { marching_cubes(queue(), zeros, NAN); }), HasSubstr("threshold"));
}

}  // namespace
}  // namespace impasto::scenes
