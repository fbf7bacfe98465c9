#include "measures.h"
#include "scenes/pictures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(VoxelScenes);

/// Returns an 8x8 height map in which each pixel has a different value.
Tensor stairs() {
  return paint_square(8, [](const Vec2& place) { return 0.1F + 0.2F * place.x + 0.65F * place.y; });
}

Voxels on_stairs(const Queue& queue, const VoxelOptions& options) {
  Voxels voxels(queue, options);
  voxels.set_depth(Texture::of(stairs())).wait();
  return voxels;
}

TEST_P(VoxelScenes, ColumnsHoldThePicturesVolumeAndItsTopLiesFarAway) {
  const Mesh mesh = on_stairs(queue(), {.size = {2, 3, 4}, .cells = {8, 8}}).mesh();
  EXPECT_EQ(mesh.triangles.size(), 64 * 12);
  EXPECT_NEAR(measure(mesh).volume, 2 * 3 * 4 * (0.1 + 0.1 + 0.325), 1e-4);
  const Vector3 peak =
      std::ranges::max(mesh.positions, {}, [](const Vector3& position) { return position[1]; });
  EXPECT_GE(peak[0], 0.75);
  EXPECT_GE(peak[2], 1.5);
}

TEST_P(VoxelScenes, TilesMakeUpTheWholeAndEndAtItsEdge) {
  const double whole = measure(on_stairs(queue(), {.cells = {8, 8}}).mesh()).volume;
  double parts = 0;
  for (const double x : {-0.25, 0.5}) {
    for (const double z : {0.0, 0.5}) {
      const Mesh tile = on_stairs(queue(), {.tile = {x, z, 0.75, 0.5}, .cells = {6, 4}}).mesh();
      EXPECT_EQ(tile.triangles.size(), 16 * 12);
      parts += measure(tile).volume;
    }
  }
  EXPECT_NEAR(parts, whole, 1e-6);
}

TEST_P(VoxelScenes, CubesAreFilledUnderTheHeightAndScroll) {
  Voxels voxels =
      on_stairs(queue(), {.fills = true, .size = {1, 1, 1}, .cells = {8, 8}, .scroll = {0.26, 0}});
  const Tensor picture = stairs();
  for (const int shift : {0, 2}) {
    const Tensor expected = volume_of(Int3(8), [&](const Vec3& at) {
      const Int3 cell(at);
      return to_float((at.y + 0.5F) / 8 <= picture.values<float>()[cell.z * 8 + (cell.x + shift) % 8]);
    });
    const Tensor volume = queue().read(voxels.volume());
    EXPECT_TRUE(std::ranges::equal(volume.values<float>(), expected.values<float>()));
    voxels.step(60);
  }
}

TEST_P(VoxelScenes, OnlyCubesThatCanBeSeenAreBuilt) {
  Voxels voxels(queue(), {.fills = true, .size = {1, 1, 1}, .cells = {5, 5}});
  voxels.set_depth(Texture::of(Tensor::floats({1, 1, 1}, {1}))).wait();
  voxels.set_colours(Texture::of(Tensor::floats({1, 1, 3}, {1, 0.5F, 0}))).wait();
  const Mesh mesh = voxels.mesh();
  EXPECT_EQ(mesh.triangles.size(), (125 - 27) * 12);
  EXPECT_LT(distance_between({mesh.colours[0]}, {{1, 0.214F, 0}}), 1e-3);
  voxels.set_depth(Texture::of(Tensor::floats({1, 1, 1}, {NAN}))).wait();
  EXPECT_TRUE(voxels.mesh().positions.empty());
}

}  // namespace
}  // namespace impasto::scenes
