#include <algorithm>

#include "backends/builtins/noise.h"
#include "scenes/loops/agents.h"
#include "scenes/pictures.h"
#include "scenes/uniform_grid.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// The built-in height map: a level town square among hills.
float square_height(const Vec2& uv) {
  const float away = glm::smoothstep(0.28F, 0.6F, glm::length(uv - 0.5F));
  return away * (0.6F + 0.4F * builtins::simplex(2.5F * uv.x, 2.5F * uv.y, 0));
}

/// The built-in obstacle map: a monument in a ring of pillars.
float square_obstacle(const Vec2& uv) {
  constexpr float kPillars = 7;
  const Vec2 point = uv - 0.5F;
  const float angle = std::round(std::atan2(point.y, point.x) * kPillars / kTwoPi) * kTwoPi / kPillars;
  const float distance =
      std::min(glm::length(point - 0.16F * direction_at(angle)), glm::length(point) - 0.006F);
  return squared(saturate((0.03F - distance) / 0.02F));
}

Prototype figure_prototype() {
  constexpr int kSides = 8;
  constexpr float kNeck = 1.5F;
  const Vec2 profile[] = {{0, 0},         {0.26F, 0},     {0.4F, 1.15F},  {0.3F, 1.42F},
                          {0.12F, 1.51F}, {0.25F, 1.68F}, {0.22F, 1.92F}, {0, 2.03F}};
  Prototype figure = lathe_prototype(profile, kSides);
  for (Vertex& vertex : figure.vertices) {
    if (vertex.position.y > kNeck) vertex.colour = {0.85F, 0.78F, 0.68F};
  }
  return figure;
}

std::vector<Vec4> emitters_of(const CrowdOptions& options) {
  const float half = to_float(options.side / 2);
  if (options.emitters.empty()) return {Vec4(-half, -half, half, half)};
  std::vector<Vec4> boxes;
  for (const auto& [low, high] : options.emitters) {
    const Vec4& box = boxes.emplace_back(low[0], low[1], high[0], high[1]);
    for (int i = 0; i < 4; ++i) check_range("an emitter's corner", box[i], -half, half);
  }
  return boxes;
}

class CrowdWorld final : public World {
 public:
  CrowdWorld(const Queue& queue, const CrowdOptions& options)
      : World(queue),
        mode(options.mode),
        side_(to_float(check_range("the side of the ground", options.side, 1, 1e6))),
        height_(to_float(check_range("its height", options.height, 0, 1e6))),
        rng_(options.seed),
        heights_(read_map(options, options.heights, square_height)),
        obstacles_(read_map(options, options.obstacles, square_obstacle)),
        emitters_(context.upload(emitters_of(options))),
        states_(
            context.make<AgentState>(check_range("the number of agents", options.agents, 1, kMaxElements))) {
    constexpr float kTallest = 4;
    for (int i = 0; i < 3; ++i)
      radii_[i] = to_float(check_range("a radius of boids", options.radii[i], 1e-3, 1e6));
    set_throttle(options.throttle);
    view_settings = {
        .bounds = {{-side_ / 2, -side_ / 1000, -side_ / 2}, {side_ / 2, height_ + kTallest, side_ / 2}},
        .elevation = 0.5F,
        .end_diameter = options.heights || options.obstacles ? 0.6F : 0.24F};
  }

  void reset() override {
    context.run(states_.count,
                SpawnAgents{ground(), emitters_, static_cast<int>(emitters_.count), rng_.split(-1), states_},
                {heights_, obstacles_}, {});
  }

  void step() override {
    if (mode == CrowdOptions::Mode::Boids) flock();
    context.run(states_.count,
                UpdateAgents{ground(), static_cast<SteeringMode>(mode), throttle_, steps, rng_, states_});
  }

  const Geometry& geometry() override {
    constexpr int kGroundCells = 320;
    if (!instances_) {
      instances_ =
          InstancedMesh(context, {{figure_prototype(), states_.count}, {plane_prototype(kGroundCells), 1}});
      instances_->place(PlaceGround{ground()}, 1);
    }
    instances_->place(PlaceFigure{states_, seconds(), rng_});
    return instances_->geometry;
  }

  double throttle() const { return throttle_; }
  void set_throttle(double throttle) { throttle_ = to_float(check_range("a throttle", throttle, 0, 1)); }

  std::vector<Crowd::Agent> agents() {
    std::vector<Crowd::Agent> agents;
    for (const auto& [position, velocity, heading, life] : context.read(states_))
      agents.push_back({from_glm(position), {velocity.x, velocity.y}, heading, life});
    return agents;
  }

  CrowdOptions::Mode mode;

 private:
  /// Uploads the user's map, or else the built-in one. If the user gave only the other map, this one is
  /// blank.
  DeviceTensor read_map(const CrowdOptions& options, const std::optional<Tensor>& frame,
                        float (*built_in)(const Vec2&)) {
    const Tensor picture = frame                                  ? *frame
                           : options.heights || options.obstacles ? Tensor(DataType::Float32, {1, 1, 1})
                                                                  : paint_square(512, built_in);
    const Texture texture = Texture::of(picture);
    DeviceTensor map = grey_converter(context.queue()).to_tensor({&texture, 1});
    map.writer().wait();
    return map;
  }

  Ground ground() const { return {map_of<float>(heights_), map_of<float>(obstacles_), side_, height_}; }

  void flock() {
    if (!grid_) {
      // With cells of half the radius, a search tests twice as many agents as it keeps, and not three times.
      const Box floor{with_height(Vec2(-side_ / 2), 0), with_height(Vec2(side_ / 2), 0)};
      positions_ = context.make<Vec3>(states_.count);
      velocities_ = context.make<Vec2>(states_.count);
      grid_.emplace(context, floor, std::max({radii_.x, radii_.y, radii_.z}) / 2, states_.count);
    }
    context.run(states_.count, GatherLivePositions{states_, positions_});
    grid_->sort(positions_);
    context.run(states_.count, SortVelocities{grid_->cells(), states_, velocities_});
    context.run(states_.count, Flock{grid_->cells(), velocities_, radii_, states_});
  }

  float side_;
  float height_;
  float throttle_ = 1;
  Vec3 radii_{};
  Rng rng_;
  DeviceTensor heights_;
  DeviceTensor obstacles_;
  DeviceArray<Vec4> emitters_;
  DeviceArray<AgentState> states_;

  std::optional<UniformGrid> grid_;
  DeviceArray<Vec3> positions_;
  DeviceArray<Vec2> velocities_;

  std::optional<InstancedMesh> instances_;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::CrowdWorld;

Crowd::Crowd(const Queue& queue, const CrowdOptions& options)
    : Scene(std::make_shared<CrowdWorld>(queue, options)) {}

CrowdOptions::Mode Crowd::mode() const { return static_cast<CrowdWorld&>(world()).mode; }

void Crowd::set_mode(CrowdOptions::Mode mode) { static_cast<CrowdWorld&>(world()).mode = mode; }

double Crowd::throttle() const { return static_cast<CrowdWorld&>(world()).throttle(); }

void Crowd::set_throttle(double throttle) { static_cast<CrowdWorld&>(world()).set_throttle(throttle); }

std::vector<Crowd::Agent> Crowd::agents() { return static_cast<CrowdWorld&>(world()).agents(); }

}  // namespace impasto
