#include <algorithm>

#include "scenes/loops/blocks.h"
#include "scenes/pictures.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// Generates a tileable height map of mountains and a sea, as a sum of sine waves with integer frequencies.
Tensor paint_landscape(Rng rng) {
  constexpr float kSeaLevel = 0.1F;
  std::vector<Vec4> waves;  // Each is (x frequency, z frequency, phase, amplitude).
  for (float periods = 1.5F; periods < 24; periods *= 1.12F) {
    const Vec2 heading = glm::round(periods * direction_at(random_float(rng, 0, kTwoPi)));
    waves.emplace_back(heading, random_float(rng, 0, kTwoPi), std::pow(periods, -1.25F));
  }
  Tensor picture = paint_square(512, [&](const Vec2& uv) {
    float sum = 0;
    for (const Vec4& wave : waves) sum += wave.w * std::sin(kTwoPi * glm::dot(Vec2(wave), uv) + wave.z);
    return sum;
  });
  const auto [lowest, highest] = std::ranges::minmax(picture.values<float>());
  for (float& level : picture.values<float>())
    level = std::max(std::pow((level - lowest) / (highest - lowest), 1.6F), kSeaLevel);
  return picture;
}

VoxelTile tile_of(const VoxelOptions& options) {
  constexpr double kMaxCells = 4096;
  const auto [x, z, width, depth] = options.tile;
  for (const float extent : options.size) check_range("an extent of the volume", extent, 1e-6, 1e6);
  const Int2 cells(check_range("the number of cells across", options.cells.width, 1, kMaxCells),
                   check_range("the number of cells deep", options.cells.height, 1, kMaxCells));
  VoxelTile tile{.whole = to_glm(options.size),
                 .first = {check_range("a tile's x", x, -1, 1), check_range("a tile's z", z, -1, 1)},
                 .cell = Vec2(check_range("a tile's width", width, 1e-4, 3),
                              check_range("a tile's depth", depth, 1e-4, 3)) /
                         Vec2(cells)};
  const float layers =
      check_range("the number of layers", std::ceil(tile.whole.y / tile.layer_height()), 1, 1e6);
  tile.lattice = {{cells.x, layers, cells.y}};
  if (options.fills) check_range("the number of voxels", tile.lattice.count(), 1, 16 * kMaxElements);
  return tile;
}

class VoxelWorld final : public World {
 public:
  VoxelWorld(const Queue& queue, const VoxelOptions& options)
      : World(queue), options_(options), tile_(tile_of(options)) {
    for (const double speed : options.scroll) check_range("a scroll", speed, -1e3, 1e3);
    const Vec2 last = tile_.first + tile_.cell * Vec2(tile_.lattice.cells.x, tile_.lattice.cells.z);
    const auto corner = [&](const Vec2& uv, float height) {
      return with_height((uv - 0.5F) * xz(tile_.whole), height);
    };
    view_settings = {.bounds = {corner(tile_.first, 0), corner(last, tile_.whole.y)},
                     .elevation = 0.55F,
                     .end_diameter = 0.95F};
  }

  void reset() override {}
  void step() override {}

  const Geometry& geometry() override {
    compute_columns();
    context.run(tile_.columns(), CountBlocks{tile_, columns_, options_.fills, starts_.values()});
    starts_.scan();
    // The capacity only grows, so that a changing depth picture does not reallocate on every frame.
    if (const Index blocks = starts_.total(); !blocks_ || blocks > capacity_) {
      blocks_ = InstancedMesh(context, {{cube_prototype(), blocks + blocks / 8}});
      blocks_->geometry.keeps_vertices = false;
      capacity_ = blocks + blocks / 8;
    }
    blocks_->place(PlaceBlock{tile_, columns_, starts_.values(), options_.fills, colours_.has_value()});
    return blocks_->geometry;
  }

  Fence set_depth(const Texture& depth) { return depths_.emplace(grey_.to_tensor(one(depth))).writer(); }
  Fence set_colours(const Texture& colours) {
    return colours_.emplace(linear_.to_tensor(one(colours))).writer();
  }

  DeviceTensor volume() {
    const Int3& cells = tile_.lattice.cells;
    check_range("the number of voxels", tile_.lattice.count(), 1, 16 * kMaxElements);
    DeviceTensor volume(context.queue().device(), DataType::Float32, {cells.z, cells.y, cells.x});
    compute_columns();
    context.run(tile_.lattice.count(), FillVolume{tile_, columns_, static_cast<float*>(volume.data())}, {},
                {volume});
    return volume;
  }

 private:
  static std::span<const Texture> one(const Texture& texture) { return {&texture, 1}; }

  void compute_columns() {
    if (!depths_) {
      const Tensor landscape = paint_landscape(Rng(options_.seed));
      set_depth(Texture::of(landscape)).wait();
    }
    // The scroll snaps to whole cells, so that blocks move and do not flicker.
    const Vec2 scroll =
        tile_.cell * glm::floor(Vec2(options_.scroll[0], options_.scroll[1]) * seconds() / tile_.cell);
    context.run(tile_.columns(),
                ComputeColumns{tile_, map_of<float>(*depths_),
                               colours_ ? map_of<Vec3>(*colours_) : FloorMap<Vec3>{}, scroll, columns_},
                {*depths_, colours_.value_or(*depths_)}, {});
  }

  VoxelOptions options_;
  VoxelTile tile_;
  Converter grey_ = grey_converter(context.queue());
  Converter linear_{context.queue(), {.channels_last = true, .channels = "rgb", .linear = true}};
  std::optional<DeviceTensor> depths_;
  std::optional<DeviceTensor> colours_;
  DeviceArray<Column> columns_ = context.make<Column>(tile_.columns());
  PrefixSum starts_{context, tile_.columns()};
  std::optional<InstancedMesh> blocks_;
  Index capacity_ = 0;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::VoxelWorld;

Voxels::Voxels(const Queue& queue, const VoxelOptions& options)
    : Scene(std::make_shared<VoxelWorld>(queue, options)) {}

Fence Voxels::set_depth(const Texture& depth) { return static_cast<VoxelWorld&>(world()).set_depth(depth); }

Fence Voxels::set_colours(const Texture& colours) {
  return static_cast<VoxelWorld&>(world()).set_colours(colours);
}

DeviceTensor Voxels::volume() { return static_cast<VoxelWorld&>(world()).volume(); }

}  // namespace impasto
