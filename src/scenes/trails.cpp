#include "base/shape.h"
#include "scenes/loops/bones.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// A round head, and a tail that thins to nothing.
Pattern spindle_pattern(int bones) {
  constexpr int kRingsPerBone = 5;
  constexpr int kSides = 10;
  constexpr float kRadius = 0.085F;
  constexpr float kNose = 0.22F;
  const int rings = kRingsPerBone * (bones - 1);
  std::vector<Vec2> profile{{0, -kNose}, {0.5F * kRadius, -0.85F * kNose}, {0.87F * kRadius, -0.5F * kNose}};
  for (int ring = 0; ring <= rings; ++ring)
    profile.emplace_back(kRadius * (1 - real(ring) / real(rings)), real(ring) / kRingsPerBone);
  return lathe_pattern(profile, kSides);
}

class TrailWorld final : public World {
 public:
  TrailWorld(const Queue& queue, const TrailOptions& options)
      : World(queue),
        bones_(within("the number of bones", options.bones, 2, 256)),
        count_(within("the number of chains", options.chains, 1, kMaxElements / bones_)),
        rng_(options.seed) {
    setting = {.bounds = {{-6, -3.5F, -6}, {6, 3.5F, 6}},
               .elevation = 0.25F,
               .ends = 0.1F,
               .waist = 0.7F,
               .backdrop = {0.035F, 0.04F, 0.06F}};
  }

  void reset() override {
    Rng rng = rng_;
    std::vector<Head> heads;
    std::vector<Vec3> joints;
    for (Index chain = 0; chain < count_; ++chain) {
      const Vec3 start = 2.0F * roll_vector(rng);
      const Vec3 heading = unit(glm::cross(start, Vec3(0, 1, 0)) + roll_vector(rng), Vec3(1, 0, 0));
      heads.push_back({heading, frame_around(heading)[0]});
      for (int bone = 0; bone < bones_; ++bone)
        joints.push_back(start - heading * (real(bone) / real(bones_)));
    }
    worker.write(heads_, std::move(heads));
    worker.write(joints_, std::move(joints));
    worker.run(count_, FollowJoints{chains()});
  }

  void step() override {
    Rng rng = rng_.split(0);
    const float time = seconds();
    const Vec3 attractor(std::sin(0.3F * time), 0.5F * std::sin(0.47F * time), std::sin(0.23F * time));
    worker.run(count_, Swim{chains(), attractor, 50.0F * roll_vector(rng) + Vec3(time / 20)});
    worker.run(count_, FollowJoints{chains()});
  }

  const Geometry& geometry() override {
    if (!spindles_) spindles_ = Copies(worker, {{spindle_pattern(bones_), count_}});
    spindles_->place(PlaceSkin{chains()});
    return spindles_->geometry;
  }

  void pose(const AnyTensor& given_moves) {
    const Shape expected{count_, bones_, sizeof(Move) / sizeof(float)};
    if (shape_of(given_moves) != expected)
      fail("a pose has the shape {}, not {}", to_string(expected), to_string(shape_of(given_moves)));
    const DeviceTensor moves = floats_on(worker.queue(), given_moves, 3, "a pose");
    worker.run(count_, ApplyMoves{chains(), static_cast<const Move*>(moves.data())}, {moves}, {});
  }

  std::vector<Vector3> joints() {
    std::vector<Vector3> joints;
    for (const Mat4& skin : worker.read(skins_))
      joints.push_back(given(moved(skin, {0, std::ssize(joints) % bones_, 0})));
    return joints;
  }

 private:
  Chains chains() const { return {bones_, heads_, joints_, skins_}; }

  int bones_;
  Index count_;
  Rng rng_;
  Array<Head> heads_ = worker.make<Head>(count_);
  Array<Vec3> joints_ = worker.make<Vec3>(count_ * bones_);
  Array<Mat4> skins_ = worker.make<Mat4>(count_ * bones_);
  std::optional<Copies> spindles_;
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
