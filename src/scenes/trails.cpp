#include "base/shape.h"
#include "scenes/loops/bones.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// Returns a trail's mesh, which has a round head and a tail that tapers to a point.
Prototype spindle_prototype(int bones) {
  constexpr int kRingsPerBone = 5;
  constexpr int kSides = 10;
  constexpr float kRadius = 0.085F;
  constexpr float kNose = 0.22F;
  const int rings = kRingsPerBone * (bones - 1);
  std::vector<Vec2> profile{{0, -kNose}, {0.5F * kRadius, -0.85F * kNose}, {0.87F * kRadius, -0.5F * kNose}};
  for (int ring = 0; ring <= rings; ++ring)
    profile.emplace_back(kRadius * (1 - to_float(ring) / to_float(rings)), to_float(ring) / kRingsPerBone);
  return lathe_prototype(profile, kSides);
}

class TrailWorld final : public World {
 public:
  TrailWorld(const Queue& queue, const TrailOptions& options)
      : World(queue),
        bones_(check_range("the number of bones", options.bones, 2, 256)),
        count_(check_range("the number of chains", options.chains, 1, kMaxElements / bones_)),
        rng_(options.seed) {
    view_settings = {.bounds = {{-6, -3.5F, -6}, {6, 3.5F, 6}},
                     .elevation = 0.25F,
                     .end_diameter = 0.1F,
                     .waist_diameter = 0.7F,
                     .backdrop = {0.035F, 0.04F, 0.06F}};
  }

  void reset() override {
    Rng rng = rng_;
    std::vector<Head> heads;
    std::vector<Vec3> joints;
    for (Index chain = 0; chain < count_; ++chain) {
      const Vec3 start = 2.0F * random_vector(rng);
      const Vec3 heading =
          safe_normalize(glm::cross(start, Vec3(0, 1, 0)) + random_vector(rng), Vec3(1, 0, 0));
      heads.push_back({heading, basis_around(heading)[0]});
      for (int bone = 0; bone < bones_; ++bone)
        joints.push_back(start - heading * (to_float(bone) / to_float(bones_)));
    }
    context.write(heads_, std::move(heads));
    context.write(joints_, std::move(joints));
    context.run(count_, ComputeSkinMatrices{chains()});
  }

  void step() override {
    Rng rng = rng_.split(0);
    const float time = seconds();
    const Vec3 attractor(std::sin(0.3F * time), 0.5F * std::sin(0.47F * time), std::sin(0.23F * time));
    context.run(count_, UpdateChains{chains(), attractor, 50.0F * random_vector(rng) + Vec3(time / 20)});
    context.run(count_, ComputeSkinMatrices{chains()});
  }

  const Geometry& geometry() override {
    if (!spindles_) spindles_ = InstancedMesh(context, {{spindle_prototype(bones_), count_}});
    spindles_->place(SkinVertex{chains()});
    return spindles_->geometry;
  }

  void pose(const AnyTensor& given_moves) {
    const Shape expected{count_, bones_, sizeof(Transform) / sizeof(float)};
    if (shape_of(given_moves) != expected)
      fail("a pose has the shape {}, not {}", to_string(expected), to_string(shape_of(given_moves)));
    const DeviceTensor moves = floats_on_device(context.queue(), given_moves, 3, "a pose");
    context.run(count_, ForwardKinematics{chains(), static_cast<const Transform*>(moves.data())}, {moves},
                {});
  }

  std::vector<Vector3> joints() {
    std::vector<Vector3> joints;
    for (const Mat4& skin : context.read(skin_matrices_))
      joints.push_back(from_glm(transform_point(skin, {0, std::ssize(joints) % bones_, 0})));
    return joints;
  }

 private:
  Chains chains() const { return {bones_, heads_, joints_, skin_matrices_}; }

  int bones_;
  Index count_;
  Rng rng_;
  DeviceArray<Head> heads_ = context.make<Head>(count_);
  DeviceArray<Vec3> joints_ = context.make<Vec3>(count_ * bones_);
  DeviceArray<Mat4> skin_matrices_ = context.make<Mat4>(count_ * bones_);
  std::optional<InstancedMesh> spindles_;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::TrailWorld;

Trails::Trails(const Queue& queue, const TrailOptions& options)
    : Scene(std::make_shared<TrailWorld>(queue, options)) {}

void Trails::pose(const AnyTensor& moves) { static_cast<TrailWorld&>(world()).pose(moves); }

std::vector<Vector3> Trails::joints() { return static_cast<TrailWorld&>(world()).joints(); }

}  // namespace impasto
