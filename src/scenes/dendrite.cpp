#include <algorithm>
#include <unordered_set>

#include "scenes/grid.h"
#include "scenes/habitat.h"
#include "scenes/loops/branches.h"
#include "scenes/loops/sums.h"
#include "scenes/skin.h"
#include "scenes/surface.h"

namespace impasto::scenes {
namespace {

Box bounds_at_rest(const Habitat& habitat) {
  Box box;
  for (const Vec3& point : habitat.attractors) box.include(point);
  box = box.padded(habitat.unit);
  for (const Vec3& point : habitat.trunk) box.include(point);
  return box;
}

/// All that the mesh sweeps through as it moves.
Box bounds_in_motion(const Mesh& mesh) {
  constexpr int kMoments = 16;
  const Skin& skin = *mesh.skin;
  std::vector<Vector3> corners;
  for (int moment = 0; moment < kMoments; ++moment) {
    const std::vector<Mat4> moves = skin.moves_at(skin.seconds * real(moment) / kMoments);
    Box box;
    for (std::size_t i = 0; i < mesh.positions.size(); ++i)
      box.include(moved(moves[skin.vertex_bones[i]], own(mesh.positions[i])));
    corners.insert(corners.end(), {given(box.low), given(box.high)});
  }
  return bounds_of(corners);
}

Setting setting_for(const DendriteOptions& options, const Box& bounds) {
  using enum DendriteOptions::Bounds;
  if (options.mesh) return {bounds, 0.18F, 0.5F, 0.95F};
  if (options.bounds == Tree) return {bounds, 0.06F, 0.6F, 0.75F};
  return {bounds, 0.22F, options.bounds == Sphere ? 0.15F : 0.75F, 0.75F};
}

class DendriteWorld final : public World {
 public:
  DendriteWorld(const Queue& queue, const DendriteOptions& options)
      : World(queue),
        options_(options),
        habitat_(make_habitat(options)),
        capacity_(
            within("the number of nodes",
                   options.nodes.value_or(std::ssize(habitat_.attractors) * habitat_.nodes_per_attractor +
                                          std::ssize(habitat_.trunk)),
                   1, kMaxElements)),
        grid_(worker, bounds_at_rest(habitat_), habitat_.rules.influence * habitat_.unit, capacity_) {
    within("the ripeness", options.ripeness, 0, 1);
    within("a volume's resolution", options.resolution, 8, 640);
    within("a branch's thickness", options.thickness, 0.5, options.resolution / 4.0);
    setting = setting_for(options, bounds_at_rest(habitat_));
    worker.clear(attractor_bones_);
    if (skin() != nullptr) follow_skin(*options.mesh);
  }

  void reset() override {
    std::vector<Vec3> positions = habitat_.trunk;
    std::vector<Bud> buds(positions.size());
    for (int i = 0; i < std::ssize(buds); ++i) buds[i] = {.parent = i - 1, .depth = i};
    for (const int seed : habitat_.seeds) {
      positions.push_back(habitat_.attractors[seed]);
      buds.push_back({.bone = worker.read(attractor_bones_, seed, 1)[0]});
    }
    buds.resize(std::min(std::ssize(buds), capacity_));
    positions.resize(capacity_, nowhere());
    worker.write(count_, {static_cast<int>(buds.size())});
    worker.write(positions_, std::move(positions));
    worker.write(buds_, std::move(buds));
    worker.write(attractors_, habitat_.attractors);
    worker.clear(pulls_);
    worker.clear(loads_);
    worker.clear(is_weighed_);
    attract();
  }

  void step() override {
    const Habitat::Rules& rules = habitat_.rules;
    worker.run(capacity_, Ripen{plant(), rules.speed, real(options_.ripeness), sprouts_.numbers()});
    sprouts_.sum();
    worker.run(capacity_, Sprout{plant(), sprouts_.numbers(), attractor_bones_, rules.growth * habitat_.unit,
                                 Rng(options_.seed).split(0)});
    worker.run(1, CountSprouts{plant(), sprouts_.numbers()});
    attract();
  }

  const Geometry& geometry() override { return options_.shows_surface ? surface() : tubes(); }

  Dendrite::Growth growth() {
    const int count = worker.read(count_)[0];
    Dendrite::Growth growth{.unit = habitat_.unit, .is_full = count == capacity_};
    const std::vector<Vec3> positions = worker.read(positions_, 0, count);
    for (const Bud& bud : worker.read(buds_, 0, count))
      growth.nodes.push_back({given(positions[growth.nodes.size()]), bud.parent, bud.ripeness, bud.mass});
    for (const Vec3& attractor : worker.read(attractors_)) {
      if (is_somewhere(attractor)) growth.attractors.push_back(given(attractor));
    }
    return growth;
  }

  DeviceTensor volume() {
    const Index side = options_.resolution;
    DeviceTensor volume(worker.queue().device(), DataType::Float32, {side, side, side});
    auto* voxels = static_cast<unsigned*>(volume.data());
    worker.run(side * side * side, Clear{voxels}, {}, {volume});
    worker.run(capacity_, Bake{branches(), mould(), real(options_.thickness), voxels}, {}, {volume});
    worker.flush();
    return volume;
  }

 private:
  bool is_tree() const { return !habitat_.trunk.empty(); }
  const Skin* skin() const { return options_.mesh ? options_.mesh->skin.get() : nullptr; }
  Plant plant() const { return {positions_, buds_, pulls_, count_, static_cast<int>(capacity_)}; }

  void attract() {
    grid_.sort(positions_);
    worker.run(attractors_.count,
               Attract{attractors_, grid_.cells(), pulls_, habitat_.rules.influence * habitat_.unit,
                       habitat_.rules.kill * habitat_.unit});
  }

  /// Of vertices that are far closer together than the attractors, one is enough.
  void follow_skin(const Mesh& mesh) {
    if (mesh.skin->vertex_bones.size() != mesh.positions.size()) fail("the skin is that of another mesh");
    const Box bounds = bounds_of(mesh.positions);
    const float cell = habitat_.unit / 2;
    const Lattice fine{Int3(bounds.size() / cell) + 1};
    std::unordered_set<int> taken;
    std::vector<Vec3> vertices;
    std::vector<int> bones;
    for (std::size_t i = 0; i < mesh.positions.size(); ++i) {
      if (!taken.insert(fine.index_of(fine.nearest((own(mesh.positions[i]) - bounds.low) / cell))).second)
        continue;
      vertices.push_back(own(mesh.positions[i]));
      bones.push_back(mesh.skin->vertex_bones[i]);
    }
    Grid grid(worker, bounds, 2 * habitat_.unit, std::ssize(vertices));
    grid.sort(worker.upload(std::move(vertices)));
    worker.write(attractors_, habitat_.attractors);
    worker.run(attractors_.count,
               FindBones{attractors_, grid.cells(), worker.upload(std::move(bones)), attractor_bones_});
    setting.bounds = bounds_in_motion(mesh).padded(habitat_.unit / 2);
  }

  Branches branches() {
    std::vector<Mat4> moves = skin() != nullptr ? skin()->moves_at(seconds()) : std::vector{Mat4(1)};
    worker.resize(bones_, std::ssize(moves));
    worker.write(bones_, std::move(moves));
    return {plant(), bones_};
  }

  /// With room for the branches' thickness.
  Mould mould() const {
    const float side = real(options_.resolution - 1);
    const float voxel = setting.bounds.longest() / (side - real(options_.thickness));
    return {{Int3(options_.resolution)}, setting.bounds.centre() - voxel * side / 2, voxel};
  }

  template <class Body>
  Body coloured(Body body) const {
    const Vec3 blossom[] = {
        {1, 0.5F, 0.62F}, {0.6F, 0.1F, 0.2F}, {0.1F, 0.045F, 0.035F}, {0.07F, 0.04F, 0.03F}};
    const Vec3 coral[] = {
        {1, 0.62F, 0.16F}, {0.9F, 0.16F, 0.04F}, {0.4F, 0.02F, 0.09F}, {0.06F, 0.02F, 0.14F}};
    std::ranges::copy(is_tree() ? blossom : coral, body.colours);
    return body;
  }

  const Geometry& tubes() {
    constexpr int kSides = 7;
    const Vec2 capsule[] = {{0, -0.7F}, {1, 0}, {1, 1}, {0, 1.7F}};
    if (!tubes_) tubes_ = Copies(worker, {{lathe_pattern(capsule, kSides), capacity_}});
    worker.run(capacity_, Weigh{plant(), is_weighed_, loads_});
    tubes_->place(coloured(
        PlaceTube{branches(), loads_, (options_.mesh ? 0.17F : 0.1F) * habitat_.unit, is_tree() ? 3.6F : 1}));
    return tubes_->geometry;
  }

  const Geometry& surface() {
    constexpr float kSurface = 0.295F;
    const auto [positions, normals, triangles] = extract_surface(worker, volume(), kSurface);
    surface_ = {
        .vertices = worker.make<Vertex>(positions.count), .triangles = triangles, .keeps_vertices = false};
    worker.run(positions.count,
               coloured(Unmould{mould(), setting.bounds, positions, normals, surface_.vertices}));
    return surface_;
  }

  DendriteOptions options_;
  Habitat habitat_;
  Index capacity_;
  Grid grid_;
  Array<Vec3> attractors_ = worker.make<Vec3>(std::ssize(habitat_.attractors));
  Array<int> attractor_bones_ = worker.make<int>(attractors_.count);
  Array<Vec3> positions_ = worker.make<Vec3>(capacity_);
  Array<Bud> buds_ = worker.make<Bud>(capacity_);
  Array<Pull> pulls_ = worker.make<Pull>(capacity_);
  Array<int> count_ = worker.make<int>(1);
  Tally sprouts_{worker, capacity_};

  Array<int> loads_ = worker.make<int>(capacity_);
  Array<int> is_weighed_ = worker.make<int>(capacity_);
  Array<Mat4> bones_;
  std::optional<Copies> tubes_;
  Geometry surface_;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::DendriteWorld;

Dendrite::Dendrite(const Queue& queue, const DendriteOptions& options)
    : Scene(std::make_shared<DendriteWorld>(queue, options)) {}

Dendrite::Growth Dendrite::growth() { return static_cast<DendriteWorld&>(world()).growth(); }

DeviceTensor Dendrite::volume() { return static_cast<DendriteWorld&>(world()).volume(); }

}  // namespace impasto
