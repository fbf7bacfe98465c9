#include <algorithm>

#include "scenes/loops/blocks.h"
#include "scenes/pictures.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// Mountains and a sea, which repeat: each layer is a few waves with whole periods.
Tensor paint_landscape(Rng rng) {
  constexpr float kSeaLevel = 0.1F;
  std::vector<Vec4> waves;  // Periods along x and z, phase and amplitude.
  for (float periods = 1.5F; periods < 24; periods *= 1.12F) {
    const Vec2 heading = glm::round(periods * along(roll(rng, 0, kTurn)));
    waves.emplace_back(heading, roll(rng, 0, kTurn), std::pow(periods, -1.25F));
  }
  Tensor picture = paint_square(512, [&](const Vec2& place) {
    float sum = 0;
    for (const Vec4& wave : waves) sum += wave.w * std::sin(kTurn * glm::dot(Vec2(wave), place) + wave.z);
    return sum;
  });
  const auto [lowest, highest] = std::ranges::minmax(picture.values<float>());
  for (float& level : picture.values<float>())
    level = std::max(std::pow((level - lowest) / (highest - lowest), 1.6F), kSeaLevel);
  return picture;
}

Plot plot_of(const VoxelOptions& options) {
  constexpr double kMaxCells = 4096;
  const auto [x, z, width, depth] = options.tile;
  for (const float extent : options.size) within("an extent of the volume", extent, 1e-6, 1e6);
  const Int2 cells(within("the number of cells across", options.cells.width, 1, kMaxCells),
                   within("the number of cells deep", options.cells.height, 1, kMaxCells));
  Plot plot{.whole = own(options.size),
            .first = {within("a tile's x", x, -1, 1), within("a tile's z", z, -1, 1)},
            .cell = Vec2(within("a tile's width", width, 1e-4, 3), within("a tile's depth", depth, 1e-4, 3)) /
                    Vec2(cells)};
  const float layers = within("the number of layers", std::ceil(plot.whole.y / plot.layer_height()), 1, 1e6);
  plot.lattice = {{cells.x, layers, cells.y}};
  if (options.fills) within("the number of voxels", plot.lattice.count(), 1, 16 * kMaxElements);
  return plot;
}

class VoxelWorld final : public World {
 public:
  VoxelWorld(const Queue& queue, const VoxelOptions& options)
      : World(queue), options_(options), plot_(plot_of(options)) {
    for (const double speed : options.scroll) within("a scroll", speed, -1e3, 1e3);
    const Vec2 last = plot_.first + plot_.cell * Vec2(plot_.lattice.cells.x, plot_.lattice.cells.z);
    const auto corner = [&](const Vec2& place, float height) {
      return lifted((place - 0.5F) * on_floor(plot_.whole), height);
    };
    setting = {
        .bounds = {corner(plot_.first, 0), corner(last, plot_.whole.y)}, .elevation = 0.55F, .ends = 0.95F};
  }

  void reset() override {}
  void step() override {}

  const Geometry& geometry() override {
    raise_columns();
    worker.run(plot_.columns(), CountBlocks{plot_, columns_, options_.fills, starts_.numbers()});
    starts_.sum();
    // The room only grows, so that a depth that changes does not ask for new memory on every frame.
    if (const Index blocks = starts_.total(); !blocks_ || blocks > room_) {
      blocks_ = Copies(worker, {{cube_pattern(), blocks + blocks / 8}});
      blocks_->geometry.keeps_vertices = false;
      room_ = blocks + blocks / 8;
    }
    blocks_->place(PlaceBlock{plot_, columns_, starts_.numbers(), options_.fills, colours_.has_value()});
    return blocks_->geometry;
  }

  Fence set_depth(const Texture& depth) { return depths_.emplace(grey_.to_tensor(one(depth))).writer(); }
  Fence set_colours(const Texture& colours) {
    return colours_.emplace(linear_.to_tensor(one(colours))).writer();
  }

  DeviceTensor volume() {
    const Int3& cells = plot_.lattice.cells;
    within("the number of voxels", plot_.lattice.count(), 1, 16 * kMaxElements);
    DeviceTensor volume(worker.queue().device(), DataType::Float32, {cells.z, cells.y, cells.x});
    raise_columns();
    worker.run(plot_.lattice.count(), FillVolume{plot_, columns_, static_cast<float*>(volume.data())}, {},
               {volume});
    return volume;
  }

 private:
  static std::span<const Texture> one(const Texture& texture) { return {&texture, 1}; }

  void raise_columns() {
    if (!depths_) {
      const Tensor landscape = paint_landscape(Rng(options_.seed));
      set_depth(Texture::of(landscape)).wait();
    }
    // Whole cells at a time, so that blocks travel rather than flicker.
    const Vec2 scroll =
        plot_.cell * glm::floor(Vec2(options_.scroll[0], options_.scroll[1]) * seconds() / plot_.cell);
    worker.run(plot_.columns(),
               RaiseColumns{plot_, map_of<float>(*depths_), colours_ ? map_of<Vec3>(*colours_) : Map<Vec3>{},
                            scroll, columns_},
               {*depths_, colours_.value_or(*depths_)}, {});
  }

  VoxelOptions options_;
  Plot plot_;
  Converter grey_ = grey_converter(worker.queue());
  Converter linear_{worker.queue(), {.channels_last = true, .channels = "rgb", .linear = true}};
  std::optional<DeviceTensor> depths_;
  std::optional<DeviceTensor> colours_;
  Array<Column> columns_ = worker.make<Column>(plot_.columns());
  Tally starts_{worker, plot_.columns()};
  std::optional<Copies> blocks_;
  Index room_ = 0;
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
