#include <algorithm>
#include <unordered_set>

#include "scenes/growth_domain.h"
#include "scenes/loops/branches.h"
#include "scenes/loops/scan.h"
#include "scenes/skin.h"
#include "scenes/surface.h"
#include "scenes/uniform_grid.h"

namespace impasto::scenes {
namespace {

Box bounds_at_rest(const GrowthDomain& domain) {
  Box box;
  for (const Vec3& point : domain.attractors) box.include(point);
  box = box.padded(domain.unit);
  for (const Vec3& point : domain.trunk) box.include(point);
  return box;
}

/// Returns the bounds of the mesh over its whole animation, sampled at 16 times.
Box bounds_in_motion(const Mesh& mesh) {
  constexpr int kMoments = 16;
  const Skin& skin = *mesh.skin;
  std::vector<Vector3> corners;
  for (int moment = 0; moment < kMoments; ++moment) {
    const std::vector<Mat4> matrices = skin.skin_matrices_at(skin.seconds * to_float(moment) / kMoments);
    Box box;
    for (std::size_t i = 0; i < mesh.positions.size(); ++i)
      box.include(transform_point(matrices[skin.vertex_bones[i]], to_glm(mesh.positions[i])));
    corners.insert(corners.end(), {from_glm(box.low), from_glm(box.high)});
  }
  return bounds_of(corners);
}

ViewSettings view_settings_for(const DendriteOptions& options, const Box& bounds) {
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
        domain_(make_growth_domain(options)),
        capacity_(
            check_range("the number of nodes",
                        options.nodes.value_or(std::ssize(domain_.attractors) * domain_.nodes_per_attractor +
                                               std::ssize(domain_.trunk)),
                        1, kMaxElements)),
        grid_(context, bounds_at_rest(domain_), domain_.rules.influence * domain_.unit, capacity_) {
    check_range("the ripeness", options.ripeness, 0, 1);
    check_range("a volume's resolution", options.resolution, 8, 640);
    check_range("a branch's thickness", options.thickness, 0.5, options.resolution / 4.0);
    view_settings = view_settings_for(options, bounds_at_rest(domain_));
    context.clear(attractor_bones_);
    if (skin() != nullptr) follow_skin(*options.mesh);
  }

  void reset() override {
    std::vector<Vec3> positions = domain_.trunk;
    std::vector<NodeState> states(positions.size());
    for (int i = 0; i < std::ssize(states); ++i) states[i] = {.parent = i - 1, .depth = i};
    for (const int seed : domain_.seeds) {
      positions.push_back(domain_.attractors[seed]);
      states.push_back({.bone = context.read(attractor_bones_, seed, 1)[0]});
    }
    states.resize(std::min(std::ssize(states), capacity_));
    positions.resize(capacity_, invalid_position());
    context.write(count_, {static_cast<int>(states.size())});
    context.write(positions_, std::move(positions));
    context.write(states_, std::move(states));
    context.write(attractors_, domain_.attractors);
    context.clear(attractions_);
    context.clear(subtree_sizes_);
    context.clear(is_counted_);
    attract();
  }

  void step() override {
    const GrowthDomain::Rules& rules = domain_.rules;
    context.run(capacity_, Ripen{pool(), rules.speed, to_float(options_.ripeness), sprouts_.values()});
    sprouts_.scan();
    context.run(capacity_, Sprout{pool(), sprouts_.values(), attractor_bones_, rules.growth * domain_.unit,
                                  Rng(options_.seed).split(0)});
    context.run(1, CountSprouts{pool(), sprouts_.values()});
    attract();
  }

  const Geometry& geometry() override { return options_.shows_surface ? surface() : tubes(); }

  GrowthDomain::Rules& rules() { return domain_.rules; }

  Dendrite::Growth growth() {
    const int count = context.read(count_)[0];
    Dendrite::Growth growth{.unit = domain_.unit, .is_full = count == capacity_};
    const std::vector<Vec3> positions = context.read(positions_, 0, count);
    for (const NodeState& state : context.read(states_, 0, count))
      growth.nodes.push_back(
          {from_glm(positions[growth.nodes.size()]), state.parent, state.ripeness, state.mass});
    for (const Vec3& attractor : context.read(attractors_)) {
      if (is_valid(attractor)) growth.attractors.push_back(from_glm(attractor));
    }
    return growth;
  }

  DeviceTensor volume() {
    const Index side = options_.resolution;
    DeviceTensor volume(context.queue().device(), DataType::Float32, {side, side, side});
    auto* voxels = static_cast<unsigned*>(volume.data());
    context.run(side * side * side, Clear{voxels}, {}, {volume});
    context.run(capacity_, Voxelize{branches(), voxel_grid(), to_float(options_.thickness), voxels}, {},
                {volume});
    context.flush();
    return volume;
  }

 private:
  bool is_tree() const { return !domain_.trunk.empty(); }
  const Skin* skin() const { return options_.mesh ? options_.mesh->skin.get() : nullptr; }
  NodePool pool() const { return {positions_, states_, attractions_, count_, static_cast<int>(capacity_)}; }

  void attract() {
    grid_.sort(positions_);
    context.run(attractors_.count,
                Attract{attractors_, grid_.cells(), attractions_, domain_.rules.influence * domain_.unit,
                        domain_.rules.kill * domain_.unit});
  }

  /// Binds each attractor to the bone of its nearest vertex. Vertices that are much denser than the
  /// attractors are first thinned to one per cell of a fine grid.
  void follow_skin(const Mesh& mesh) {
    if (mesh.skin->vertex_bones.size() != mesh.positions.size()) fail("the skin is that of another mesh");
    const Box bounds = bounds_of(mesh.positions);
    const float cell = domain_.unit / 2;
    const Lattice fine{Int3(bounds.size() / cell) + 1};
    std::unordered_set<int> taken;
    std::vector<Vec3> vertices;
    std::vector<int> bones;
    for (std::size_t i = 0; i < mesh.positions.size(); ++i) {
      if (!taken.insert(fine.index_of(fine.nearest((to_glm(mesh.positions[i]) - bounds.low) / cell))).second)
        continue;
      vertices.push_back(to_glm(mesh.positions[i]));
      bones.push_back(mesh.skin->vertex_bones[i]);
    }
    UniformGrid grid(context, bounds, 2 * domain_.unit, std::ssize(vertices));
    grid.sort(context.upload(std::move(vertices)));
    context.write(attractors_, domain_.attractors);
    context.run(attractors_.count,
                FindBones{attractors_, grid.cells(), context.upload(std::move(bones)), attractor_bones_});
    view_settings.bounds = bounds_in_motion(mesh).padded(domain_.unit / 2);
  }

  Branches branches() {
    std::vector<Mat4> matrices =
        skin() != nullptr ? skin()->skin_matrices_at(seconds()) : std::vector{Mat4(1)};
    context.resize(bones_, std::ssize(matrices));
    context.write(bones_, std::move(matrices));
    return {pool(), bones_};
  }

  /// Returns a voxel grid around the bounds, with a margin for the branches' thickness.
  VoxelGrid voxel_grid() const {
    const float side = to_float(options_.resolution - 1);
    const float voxel = view_settings.bounds.longest() / (side - to_float(options_.thickness));
    return {{Int3(options_.resolution)}, view_settings.bounds.centre() - voxel * side / 2, voxel};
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
    if (!tubes_) tubes_ = InstancedMesh(context, {{lathe_prototype(capsule, kSides), capacity_}});
    context.run(capacity_, CountDescendants{pool(), is_counted_, subtree_sizes_});
    tubes_->place(coloured(PlaceTube{branches(), subtree_sizes_,
                                     (options_.mesh ? 0.17F : 0.1F) * domain_.unit, is_tree() ? 3.6F : 1}));
    return tubes_->geometry;
  }

  const Geometry& surface() {
    constexpr float kSurface = 0.295F;
    const auto [positions, normals, triangles] = extract_surface(context, volume(), kSurface);
    surface_ = {
        .vertices = context.make<Vertex>(positions.count), .triangles = triangles, .keeps_vertices = false};
    context.run(positions.count, coloured(ToWorldSpace{voxel_grid(), view_settings.bounds, positions, normals,
                                                       surface_.vertices}));
    return surface_;
  }

  DendriteOptions options_;
  GrowthDomain domain_;
  Index capacity_;
  UniformGrid grid_;
  DeviceArray<Vec3> attractors_ = context.make<Vec3>(std::ssize(domain_.attractors));
  DeviceArray<int> attractor_bones_ = context.make<int>(attractors_.count);
  DeviceArray<Vec3> positions_ = context.make<Vec3>(capacity_);
  DeviceArray<NodeState> states_ = context.make<NodeState>(capacity_);
  DeviceArray<Attraction> attractions_ = context.make<Attraction>(capacity_);
  DeviceArray<int> count_ = context.make<int>(1);
  PrefixSum sprouts_{context, capacity_};

  DeviceArray<int> subtree_sizes_ = context.make<int>(capacity_);
  DeviceArray<int> is_counted_ = context.make<int>(capacity_);
  DeviceArray<Mat4> bones_;
  std::optional<InstancedMesh> tubes_;
  Geometry surface_;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::DendriteWorld;

Dendrite::Dendrite(const Queue& queue, const DendriteOptions& options)
    : Scene(std::make_shared<DendriteWorld>(queue, options)) {}

Dendrite::Rules Dendrite::rules() const {
  const auto [influence, growth, kill, speed] = static_cast<DendriteWorld&>(world()).rules();
  return {influence, growth, kill, speed};
}

void Dendrite::set_rules(const Rules& rules) {
  static_cast<DendriteWorld&>(world()).rules() = scenes::checked_rules(rules);
}

Dendrite::Growth Dendrite::growth() { return static_cast<DendriteWorld&>(world()).growth(); }

DeviceTensor Dendrite::volume() { return static_cast<DendriteWorld&>(world()).volume(); }

}  // namespace impasto
