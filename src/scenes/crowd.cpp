#include <algorithm>

#include "backends/builtins/noise.h"
#include "scenes/grid.h"
#include "scenes/loops/agents.h"
#include "scenes/pictures.h"
#include "scenes/world.h"

namespace impasto::scenes {
namespace {

/// A level square among hills.
float square_height(const Vec2& place) {
  const float away = glm::smoothstep(0.28F, 0.6F, glm::length(place - 0.5F));
  return away * (0.6F + 0.4F * builtins::simplex(2.5F * place.x, 2.5F * place.y, 0));
}

/// A monument in a ring of pillars.
float square_obstacle(const Vec2& place) {
  constexpr float kPillars = 7;
  const Vec2 point = place - 0.5F;
  const float angle = std::round(std::atan2(point.y, point.x) * kPillars / kTurn) * kTurn / kPillars;
  const float distance = std::min(glm::length(point - 0.16F * along(angle)), glm::length(point) - 0.006F);
  return squared(saturate((0.03F - distance) / 0.02F));
}

Pattern figure_pattern() {
  constexpr int kSides = 8;
  constexpr float kNeck = 1.5F;
  const Vec2 profile[] = {{0, 0},         {0.26F, 0},     {0.4F, 1.15F},  {0.3F, 1.42F},
                          {0.12F, 1.51F}, {0.25F, 1.68F}, {0.22F, 1.92F}, {0, 2.03F}};
  Pattern figure = lathe_pattern(profile, kSides);
  for (Vertex& vertex : figure.vertices) {
    if (vertex.position.y > kNeck) vertex.colour = {0.85F, 0.78F, 0.68F};
  }
  return figure;
}

std::vector<Vec4> emitters_of(const CrowdOptions& options) {
  const float half = real(options.side / 2);
  if (options.emitters.empty()) return {Vec4(-half, -half, half, half)};
  std::vector<Vec4> boxes;
  for (const auto& [low, high] : options.emitters) {
    const Vec4& box = boxes.emplace_back(low[0], low[1], high[0], high[1]);
    for (int i = 0; i < 4; ++i) within("an emitter's corner", box[i], -half, half);
  }
  return boxes;
}

class CrowdWorld final : public World {
 public:
  CrowdWorld(const Queue& queue, const CrowdOptions& options)
      : World(queue),
        mode(options.mode),
        side_(real(within("the side of the ground", options.side, 1, 1e6))),
        height_(real(within("its height", options.height, 0, 1e6))),
        rng_(options.seed),
        heights_(read_map(options, options.heights, square_height)),
        obstacles_(read_map(options, options.obstacles, square_obstacle)),
        emitters_(worker.upload(emitters_of(options))),
        walkers_(worker.make<Walker>(within("the number of agents", options.agents, 1, kMaxElements))) {
    constexpr float kTallest = 4;
    for (int i = 0; i < 3; ++i) radii_[i] = real(within("a radius of boids", options.radii[i], 1e-3, 1e6));
    set_throttle(options.throttle);
    setting = {
        .bounds = {{-side_ / 2, -side_ / 1000, -side_ / 2}, {side_ / 2, height_ + kTallest, side_ / 2}},
        .elevation = 0.5F,
        .ends = options.heights || options.obstacles ? 0.6F : 0.24F};
  }

  void reset() override {
    worker.run(walkers_.count,
               Emit{ground(), emitters_, static_cast<int>(emitters_.count), rng_.split(-1), walkers_},
               {heights_, obstacles_}, {});
  }

  void step() override {
    if (mode == CrowdOptions::Mode::Boids) flock();
    worker.run(walkers_.count, Walk{ground(), static_cast<Gait>(mode), throttle_, steps, rng_, walkers_});
  }

  const Geometry& geometry() override {
    constexpr int kGroundCells = 320;
    if (!copies_) {
      copies_ = Copies(worker, {{figure_pattern(), walkers_.count}, {sheet_pattern(kGroundCells), 1}});
      copies_->place(PlaceGround{ground()}, 1);
    }
    copies_->place(PlaceFigure{walkers_, seconds(), rng_});
    return copies_->geometry;
  }

  void set_throttle(double throttle) { throttle_ = real(within("a throttle", throttle, 0, 1)); }

  std::vector<Crowd::Agent> agents() {
    std::vector<Crowd::Agent> agents;
    for (const auto& [position, velocity, heading, life] : worker.read(walkers_))
      agents.push_back({given(position), {velocity.x, velocity.y}, heading, life});
    return agents;
  }

  CrowdOptions::Mode mode;

 private:
  /// Beside a map of the user's, the other is blank.
  DeviceTensor read_map(const CrowdOptions& options, const std::optional<Tensor>& frame,
                        float (*built_in)(const Vec2&)) {
    const Tensor picture = frame                                  ? *frame
                           : options.heights || options.obstacles ? Tensor(DataType::Float32, {1, 1, 1})
                                                                  : paint_square(512, built_in);
    const Texture texture = Texture::of(picture);
    DeviceTensor map = grey_converter(worker.queue()).to_tensor({&texture, 1});
    map.writer().wait();
    return map;
  }

  Ground ground() const { return {map_of<float>(heights_), map_of<float>(obstacles_), side_, height_}; }

  void flock() {
    if (!grid_) {
      // With cells of half the radius, a search looks at twice as many agents as it keeps, and not thrice.
      const Box floor{lifted(Vec2(-side_ / 2), 0), lifted(Vec2(side_ / 2), 0)};
      places_ = worker.make<Vec3>(walkers_.count);
      velocities_ = worker.make<Vec2>(walkers_.count);
      grid_.emplace(worker, floor, std::max({radii_.x, radii_.y, radii_.z}) / 2, walkers_.count);
    }
    worker.run(walkers_.count, PlaceLiving{walkers_, places_});
    grid_->sort(places_);
    worker.run(walkers_.count, SortVelocities{grid_->cells(), walkers_, velocities_});
    worker.run(walkers_.count, Flock{grid_->cells(), velocities_, radii_, walkers_});
  }

  float side_;
  float height_;
  float throttle_ = 1;
  Vec3 radii_{};
  Rng rng_;
  DeviceTensor heights_;
  DeviceTensor obstacles_;
  Array<Vec4> emitters_;
  Array<Walker> walkers_;

  std::optional<Grid> grid_;
  Array<Vec3> places_;
  Array<Vec2> velocities_;

  std::optional<Copies> copies_;
};

}  // namespace
}  // namespace impasto::scenes

namespace impasto {

using scenes::CrowdWorld;

Crowd::Crowd(const Queue& queue, const CrowdOptions& options)
    : Scene(std::make_shared<CrowdWorld>(queue, options)) {}

void Crowd::set_mode(CrowdOptions::Mode mode) { static_cast<CrowdWorld&>(world()).mode = mode; }

void Crowd::set_throttle(double throttle) { static_cast<CrowdWorld&>(world()).set_throttle(throttle); }

std::vector<Crowd::Agent> Crowd::agents() { return static_cast<CrowdWorld&>(world()).agents(); }

}  // namespace impasto
