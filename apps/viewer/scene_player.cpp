#include "scene_player.h"

#include <algorithm>
#include <cmath>

namespace impasto::viewer {
namespace {

constexpr double kMaxElevation = 1.5;  // In radians. The camera has no upright at the pole.

struct NamedPalette {
  std::string_view name;
  std::optional<Palette> colours;
};

constexpr NamedPalette kPalettes[] = {
    {"own", std::nullopt},
    {"ember", Palette{{{0.03F, 0, 0}, {0.8F, 0.06F, 0}, {1, 0.8F, 0.15F}}}},
    {"ice", Palette{{{0, 0.01F, 0.08F}, {0.03F, 0.35F, 0.8F}, {0.85F, 1, 1}}}},
    {"neon", Palette{{{0.05F, 0, 0.3F}, {0.9F, 0.02F, 0.5F}, {0.1F, 1, 0.9F}}}},
    {"moss", Palette{{{0, 0.03F, 0.01F}, {0.1F, 0.4F, 0.03F}, {0.9F, 0.95F, 0.4F}}}},
    {"ink", Palette{{{0, 0, 0}, {0.02F, 0.02F, 0.03F}, {0.9F, 0.88F, 0.8F}}}}};

SceneControl palette_control() {
  SceneControl control{"palette", 0, std::size(kPalettes) - 1, {0}};
  for (const NamedPalette& palette : kPalettes) control.choices.emplace_back(palette.name);
  return control;
}

SceneControl& control_named(SceneControls& controls, std::string_view name) {
  return *std::ranges::find(controls, name, &SceneControl::name);
}

double& number_of(SceneControls& controls, std::string_view name) {
  return control_named(controls, name).numbers[0];
}

Camera raised_and_zoomed(Camera camera, double radians, double zoom) {
  const double x = camera.eye[0] - camera.target[0];
  const double y = camera.eye[1] - camera.target[1];
  const double z = camera.eye[2] - camera.target[2];
  const double distance = std::hypot(x, y, z);
  const double level = std::hypot(x, z);
  const double elevation = std::clamp(std::atan2(y, level) + radians, 0.0, kMaxElevation);
  const double across = distance * std::cos(elevation) / level;
  const double offset[] = {x * across, distance * std::sin(elevation), z * across};
  for (int axis = 0; axis < 3; ++axis)
    camera.eye[axis] = camera.target[axis] + static_cast<float>(offset[axis]);
  // A longer lens zooms without moving into the scene, whose near triangles would be dropped.
  camera.field_of_view /= zoom;
  return camera;
}

}  // namespace

Scene LiveScene::base() const {
  return std::visit([](const Scene& any) { return any; }, scene);
}

SceneControls controls_of(const LiveScene& live) {
  const Vector3 backdrop = live.base().backdrop();
  SceneControls controls{{"orbit", -0.25, 0.25, {1.0 / 32}},
                         {"turn", 0, 1, {0}},
                         {"height", -kMaxElevation, kMaxElevation, {0}},
                         {"zoom", 0.5, 8, {1}},
                         {"background", 0, 1, {backdrop.begin(), backdrop.end()}},
                         palette_control()};
  if (const auto* dendrite = std::get_if<Dendrite>(&live.scene)) {
    const auto [influence, growth, kill, speed] = dendrite->rules();
    controls.insert(controls.end(), {{"influence", 0.01, std::max(influence, 6.0), {influence}},
                                     {"growth", 0.01, std::max(growth, 3.0), {growth}},
                                     {"kill", 0.001, std::max(kill, 3.0), {kill}},
                                     {"speed", 0, std::max(speed, 100.0), {speed}}});
  }
  if (const auto* crowd = std::get_if<Crowd>(&live.scene)) {
    controls.push_back(
        {"mode", 0, 4, {static_cast<double>(crowd->mode())}, {"wander", "gather", "flow", "boids", "stop"}});
    controls.push_back({"throttle", 0, 1, {crowd->throttle()}});
  }
  return controls;
}

void move_camera(SceneControls& controls, double turns, double radians, double zoom) {
  double& turn = number_of(controls, "turn");
  turn += turns - std::floor(turn + turns);
  number_of(controls, "height") += radians;
  number_of(controls, "zoom") *= zoom;
  for (SceneControl& control : controls)
    control.numbers[0] = std::clamp(control.numbers[0], control.low, control.high);
}

ScenePlayer::ScenePlayer(LiveScene live)
    : live_(std::move(live)), scene_(live_.base()), controls_(controls_of(live_)) {}

void ScenePlayer::set(SceneControls controls) {
  controls_ = std::move(controls);
  const auto number = [&](std::string_view name) { return number_of(controls_, name); };
  Vector3 backdrop;
  std::ranges::transform(control_named(controls_, "background").numbers, backdrop.begin(),
                         [](double level) { return static_cast<float>(level); });
  scene_.set_backdrop(backdrop);
  scene_.set_palette(kPalettes[std::lround(number("palette"))].colours);
  if (auto* dendrite = std::get_if<Dendrite>(&live_.scene))
    dendrite->set_rules({number("influence"), number("growth"), number("kill"), number("speed")});
  if (auto* crowd = std::get_if<Crowd>(&live_.scene)) {
    crowd->set_mode(static_cast<CrowdOptions::Mode>(std::lround(number("mode"))));
    crowd->set_throttle(number("throttle"));
  }
}

void ScenePlayer::step(int steps) {
  scene_.step(steps);
  turns_ += number_of(controls_, "orbit") * steps / Scene::kStepsPerSecond;
}

Tensor ScenePlayer::render() {
  const Camera camera = raised_and_zoomed(scene_.orbit(turns_ + number_of(controls_, "turn"), live_.size),
                                          number_of(controls_, "height"), number_of(controls_, "zoom"));
  return scene_.queue().read(scene_.render(camera, live_.size).colour);
}

}  // namespace impasto::viewer
